"""Syntax colours for code that arrives one line at a time."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING

from teatro.palette import BOLD, CYAN, DIM, GREEN, MAGENTA, RED
from teatro.render.rows import Row

if TYPE_CHECKING:
    from pygments.lexer import Lexer  # type: ignore[import-untyped]

MAX_LINE_LENGTH = 500  # some lexers take quadratic time within a line

_STYLES: dict[tuple[str, ...], str] = {
    ("Comment",): DIM,
    ("Comment", "Preproc"): MAGENTA,
    ("Comment", "PreprocFile"): GREEN,
    ("Keyword",): MAGENTA,
    ("Operator", "Word"): MAGENTA,
    ("Literal", "String"): GREEN,
    ("Literal", "Number"): CYAN,
    ("Name", "Builtin"): CYAN,
    ("Name", "Decorator"): CYAN,
    ("Name", "Tag"): CYAN,
    ("Name", "Class"): BOLD,
    ("Name", "Function"): BOLD,
    ("Generic", "Inserted"): GREEN,
    ("Generic", "Deleted"): RED,
    ("Generic", "Heading"): BOLD,
    ("Generic", "Subheading"): CYAN,
}


def highlight(language: str, opener: str, line: str) -> tuple[Row, str]:
    """Returns the styled line, and the `opener` to pass with the next one.

    The opener is the line that began a string or comment which is still open. Lexing it again restores
    the lexer's state at a fixed cost, however long the block is.
    """
    lexer = _lexer(language) if language and len(line) <= MAX_LINE_LENGTH else None
    if lexer is None:
        return [(line, "")], opener
    row: Row = []
    position = -len(opener)
    still_open = False
    for _, kind, text in lexer.get_tokens_unprocessed(f"{opener}{line}\n"):
        if part := text[max(0, -position) :].removesuffix("\n"):
            row.append((part, _STYLES.get(kind[:2], _STYLES.get(kind[:1], ""))))
        position += len(text)
        still_open = kind[:2] in (("Literal", "String"), ("Comment", "Multiline"))
    if "".join(text for text, _ in row) != line:  # a few lexers drop or rewrite text
        return [(line, "")], ""
    return row, (opener or f"{line}\n") if still_open else ""


def can_highlight(language: str) -> bool:
    return bool(language) and language.lower() not in ("text", "txt") and _lexer(language) is not None


@lru_cache(maxsize=64)
def language_of(path: str) -> str:
    """Goes by a file's name. Pygments' own search compiles a pattern for each of its languages, which is slow."""
    from pygments.lexers import get_all_lexers  # type: ignore[import-untyped]

    name, ending = os.path.basename(path), os.path.splitext(path)[1].lower()
    found = [names for _, names, files, _ in get_all_lexers(False) if names and {name, f"*{ending}"} & set(files)]
    return str(min(found, key=lambda names: ending[1:] not in names)[0]) if found else ""


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound  # type: ignore[import-untyped]

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
