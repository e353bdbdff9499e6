"""Rows of styled text: measuring, wrapping and painting them."""

import re

from rich.cells import cell_len, chop_cells

from teatro.palette import paint

Run = tuple[str, str]  # text and its style
Row = list[Run]


def cells(row: Row) -> int:
    return cell_len("".join(text for text, _ in row))


def painted(row: Row, colour: bool) -> str:
    merged: list[tuple[list[str], str]] = []
    for text, style in row:
        if merged and merged[-1][1] == style:
            merged[-1][0].append(text)
        elif text:
            merged.append(([text], style))
    return "".join(paint("".join(texts), style if colour else "") for texts, style in merged)


def trimmed(row: Row) -> Row:
    row = list(row)
    while row and not row[-1][0].rstrip(" "):
        row.pop()
    if row:
        row[-1] = (row[-1][0].rstrip(" "), row[-1][1])
    return row


def wrap(runs: Row, width: int) -> list[Row]:
    """Break at spaces and newlines. An overlong word stays whole, so that a URL or a path can be copied."""
    rows: list[Row] = [[]]
    used = 0
    for word in _words(runs):
        if word[0][0] == "\n":
            rows.append([])
            used = 0
            continue
        size = cells(word)
        if used and used + size > width and word[0][0][0] != " ":
            rows.append([])
            used = 0
        rows[-1] += word
        used += size
    return [trimmed(row) for row in rows]


def fold(row: Row, width: int) -> list[Row]:
    """Break anywhere, so that no row is wider than `width`."""
    return [trimmed(part) for part in split_row(row, width)]


def split_row(row: Row, width: int) -> list[Row]:
    """Break as `fold` does, and keep the spaces at each row's end."""
    rows: list[Row] = [[]]
    used = 0
    for text, style in row:
        size = cell_len(text)
        for piece in [text] if used + size <= width else chop_cells(text, 2 if size != len(text) else 1):
            size = cell_len(piece)
            if used and used + size > width:
                rows.append([])
                used = 0
            rows[-1].append((piece, style))
            used += size
    return rows


# Chinese and Japanese have no spaces: a row may end after any character, with its closing punctuation.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = f"( +|\n|[{_IDEOGRAPHS}][\u3001\u3002\u300d\uff01\uff09\uff0c\uff1a\uff1f]*)|[^ \n{_IDEOGRAPHS}]+"
_ASCII_PIECE = "( +|\n)|[^ \n]+"  # far quicker to compile


def _words(runs: Row) -> list[Row]:
    """Splits a row into the units that stay together. A word can span several styles."""
    words: list[Row] = []
    joins = False
    for text, style in runs:
        for piece in re.finditer(_ASCII_PIECE if text.isascii() else _PIECE, text):
            alone = piece[1] is not None
            if alone or not joins:
                words.append([])
            words[-1].append((piece[0], style))
            joins = not alone
    return words
