"""What commands print: JSON, listings and warnings."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import msgspec

from teatro.plain_text import one_line, paint, printable, wants_colour

Row = TypeVar("Row")


def print_json(value: object) -> None:
    """Prints one line of JSON, from a Struct, a dataclass or a plain value."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def print_listing(
    rows: Sequence[Row], columns: Mapping[str, Callable[[Row], object]], as_json: bool, empty: str = ""
) -> None:
    """Prints `rows` as a JSON array, or as a table of `columns`. With no rows, `empty` goes to stderr."""
    if as_json:
        print_json(rows)
    elif rows:
        heading, *lines = table_lines(rows, columns)
        print("\n".join([paint(heading, "bold", wants_colour(sys.stdout)), *lines]))
    elif empty:
        print(empty, file=sys.stderr)


def table_lines(rows: Sequence[Row], columns: Mapping[str, Callable[[Row], object]]) -> list[str]:
    table = [_column(heading, [str(cell(row)) for row in rows]) for heading, cell in columns.items()]
    return ["  ".join(cells).rstrip() for cells in zip(*table, strict=True)]


def fields_text(fields: Mapping[str, object]) -> str:
    """Prints one labelled line for each field that has a value."""
    width = max(map(len, fields)) + 1
    return "\n".join(f"{label + ':':{width}} {value}" for label, value in fields.items() if value not in (None, ""))


def _column(heading: str, texts: list[str]) -> list[str]:
    shown = {text: one_line(text, 160) for text in set(texts)}  # most columns repeat a few values
    width = max(map(len, [heading, *shown.values()]))
    return [heading.ljust(width), *(shown[text].ljust(width) for text in texts)]


def warn(text: str) -> None:
    """Prints a line for the user on stderr."""
    print(f"teatro: {printable(text)}", file=sys.stderr, flush=True)
