"""Markdown tables, laid out a batch of rows at a time so that a huge one still streams."""

import re
from itertools import zip_longest

from teatro.palette import BOLD, DIM
from teatro.render.inline import inline
from teatro.render.rows import Row, cells, fold, trimmed, wrap

BATCH_ROWS = 50
GAP = 2
NARROWEST_COLUMN = 10


class Table:
    def __init__(self, header: list[str], delimiters: list[str]) -> None:
        self._header = [inline(cell, BOLD) for cell in header]
        self._delimiters = delimiters
        self._natural = [max(1, cells(cell)) for cell in self._header]
        self._started = False
        self._held: tuple[str, ...] = ()

    @classmethod
    def begin(cls, header_line: str, line: str) -> "Table | None":
        """Returns a table, if `line` is the row of dashes that belongs under `header_line`."""
        if "|" not in line or "|" not in header_line:
            return None
        header, delimiters = _split(header_line), _split(line)
        if len(header) == len(delimiters) and all(re.fullmatch(":?-+:?", cell) for cell in delimiters):
            return cls(header, delimiters)
        return None

    def add(self, line: str) -> bool:
        """Hold a row, and say whether the batch is full."""
        self._held += (line,)
        return len(self._held) >= BATCH_ROWS

    def flush(self, width: int) -> list[Row]:
        body = [self._parse(line) for line in self._held]
        self._natural = [
            max([size, *(cells(row[column]) for row in body if column < len(row))])
            for column, size in enumerate(self._natural)
        ]
        first, self._started, self._held = not self._started, True, ()
        widths = _fit(self._natural, width - GAP * (len(self._natural) - 1))
        if widths is None:
            if first and not body:
                return [row for cell in self._header for row in wrap(cell, width)]
            return [row for record in body for row in [[], *self._record(record, width)]][first:]
        rule: Row = [((" " * GAP).join("─" * size for size in widths), DIM)]
        head = [*self._grid(self._header, widths), rule] if first else []
        return head + [row for record in body for row in self._grid(record, widths)]

    def _parse(self, line: str) -> list[Row]:
        texts = _split(line)
        last = len(self._header) - 1
        texts[last:] = [" | ".join(texts[last:])]  # surplus cells are kept, in the last column
        return [inline(text) for text in texts]

    def _record(self, record: list[Row], width: int) -> list[Row]:
        """Lays a row out as `heading: value` lines, for a terminal too narrow for columns."""
        pairs = zip(self._header, record, strict=False)
        return [row for name, value in pairs for row in wrap([*name, (": ", ""), *value], width)]

    def _grid(self, record: list[Row], widths: list[int]) -> list[Row]:
        columns = [
            [part for row in wrap(cell, size) for part in fold(row, size)]
            for cell, size in zip(record, widths, strict=False)
        ]
        rows = []
        for parts in zip_longest(*columns):
            row: Row = []
            for part, size, delimiter in zip(parts, widths, self._delimiters, strict=False):
                spare = size - cells(part or [])
                before = 0 if delimiter[-1] != ":" else spare // 2 if delimiter[0] == ":" else spare
                row += [(" " * before, ""), *(part or []), (" " * (spare - before + GAP), "")]
            rows.append(trimmed(row))
        return rows


def _split(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def _fit(natural: list[int], room: int) -> list[int] | None:
    """Narrow columns keep their width and wide ones share the rest; None if that leaves them too little."""
    widths = list(natural)
    for done, column in enumerate(sorted(range(len(natural)), key=natural.__getitem__)):
        widths[column] = min(natural[column], room // (len(natural) - done))
        if widths[column] < min(natural[column], NARROWEST_COLUMN):
            return None
        room -= widths[column]
    return widths
