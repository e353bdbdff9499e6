"""Lays out a unified diff for reading: line numbers, syntax colours, and the words that changed."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby

from teatro.palette import BOLD, DIM, GREEN, RED, REVERSED
from teatro.render.highlight import MAX_LINE_LENGTH, highlight, language_of
from teatro.render.hunks import path_of
from teatro.render.rows import Row, cells, split_row
from teatro.render.tints import Tint
from teatro_lib.git.patch import Line, read_lines

MAX_STYLED_LINES = 300  # Later lines only get their numbers, so that a huge diff does not hold up the keys.
LEAST_LIKENESS = 0.5  # Lines that share less are not versions of each other.
LOOK_AHEAD = 4  # So many added lines are tried as the new version of a removed one.
_COLOURS = {"+": GREEN, "-": RED}
_WORD = re.compile(r"\w+|\s+|.")

Marks = set[int]  # These are the offsets of a line's changed characters.


def numbered_rows(texts: list[str], width: int, tints: Mapping[str, Tint], named: str = "") -> list[Row]:
    """Shows every line, since the diff may be up for approval. The file `named` just above gets no heading."""
    lines = list(read_lines(texts))
    lines = [
        line._replace(text=line.text[0] + line.text[1:].expandtabs(4)) if _is_code(line) else line for line in lines
    ]
    code = [line for line in lines if _is_code(line)]
    digits = max([3, *(len(str(_number(line))) for line in code)])
    room = max(8, min(width - digits - 3, max((cells([(line.text, "")]) for line in code), default=0)))
    marks, syntax = _changed_words(lines[:MAX_STYLED_LINES]), _Syntax(named)
    rows: list[Row] = []
    for index, line in enumerate(lines):
        before, after = lines[index - 1] if index else line, lines[min(index + 1, len(lines) - 1)]
        if _is_code(line):
            runs = syntax.runs(line) if index < MAX_STYLED_LINES else [(line.text[1:], "")]
            rows += _code_rows(line, _styled(runs, marks.get(index, set()), line.text[0], tints), digits, room, tints)
        elif line.kind == "hunk":
            syntax.begin_hunk(line)
            if _is_code(before):
                rows.append([("⋮".rjust(digits), DIM)])
        elif _are_names(before, line):
            path = path_of(before.text[4:], line.text[4:])
            syntax = _Syntax(path)
            if path != named or rows or _is_deletion(line):
                if rows and _is_code(lines[index - 2]):
                    rows.append([])
                rows += split_row([(path, BOLD), (" · deleted" if _is_deletion(line) else "", DIM)], width)
        elif line.text.startswith(("diff --git ", "index ")) and _names_follow(lines[index : index + 5]):
            if _is_code(before):
                rows.append([])
        elif not _are_names(line, after):
            rows += split_row([(line.text.expandtabs(4), _COLOURS.get(line.text[:1], DIM))], width)
    return rows


class _Syntax:
    """Colours one file's lines. A hunk may begin inside a string, so only one at the top is read as a whole."""

    def __init__(self, path: str) -> None:
        self._language = language_of(path)
        self._openers: dict[str, str] = {}  # by sign, for the old and the new file

    def begin_hunk(self, hunk: Line) -> None:
        self._openers = {"-": "", "+": ""} if hunk.new <= 1 else {}

    def runs(self, line: Line) -> Row:
        signs = "+-" if line.kind == "same" else line.text[0]
        runs, opener = highlight(self._language, self._openers.get(signs[0], ""), line.text[1:])
        if self._openers:
            self._openers |= dict.fromkeys(signs, opener)
        return runs


def _is_code(line: Line) -> bool:
    return line.kind in ("same", "change")


def _number(line: Line) -> int:
    return line.old if line.text[0] == "-" else line.new


def _are_names(first: Line, second: Line) -> bool:
    return first.kind == second.kind == "header" and (first.text[:4], second.text[:4]) == ("--- ", "+++ ")


def _names_follow(lines: list[Line]) -> bool:
    """A binary or empty file has no names but those in git's heading."""
    return any(map(_are_names, lines, lines[1:])) and not any(line.text.startswith("diff ") for line in lines[1:])


def _is_deletion(new_name: Line) -> bool:
    return new_name.text == "+++ /dev/null"


def _code_rows(line: Line, runs: Row, digits: int, room: int, tints: Mapping[str, Tint]) -> Iterator[Row]:
    """Each row of a long line repeats the sign, so that no text in it can pass for a line of another kind."""
    sign, number = line.text[0], str(_number(line))
    tint = tints[sign].line if sign in tints else ""
    for part in _wrapped(runs, room):
        gutter = (f"{number:>{digits}} {sign} ", _joined(tint, _COLOURS.get(sign, DIM)))
        yield [gutter, *part, (" " * (room - cells(part)) if tint else "", tint)]
        number = ""


def _wrapped(runs: Row, room: int) -> list[Row]:
    """Breaks between words where it can, and drops no space."""
    if cells(runs) <= room:
        return [runs]
    rows: list[Row] = [[]]
    used = 0
    for word in ((word, style) for text, style in runs for word in _WORD.findall(text)):
        for part in split_row([word], room):
            if used + (size := cells(part)) > room:
                rows.append([])
                used = 0
            rows[-1] += part
            used += size
    return rows


def _styled(runs: Row, marks: Marks, sign: str, tints: Mapping[str, Tint]) -> Row:
    if sign == " ":  # With no tints, a green string could pass for an added line.
        return runs if tints else [(text, DIM) for text, _ in runs]
    row: Row = []
    offset = 0
    for text, style in runs:
        for is_marked, offsets in groupby(range(offset, offset + len(text)), marks.__contains__):
            piece = "".join(text[each - offset] for each in offsets)
            row.append((piece, _style(style, is_marked, sign, tints.get(sign))))
        offset += len(text)
    return row


def _style(syntax: str, is_marked: bool, sign: str, tint: Tint | None) -> str:
    if tint:  # Syntax colours are too faint on the stronger tint.
        return tint.word if is_marked else _joined(tint.line, syntax)
    if is_marked:
        return _joined(_COLOURS[sign], REVERSED)
    return RED if sign == "-" else syntax or GREEN


def _joined(*styles: str) -> str:
    return ";".join(filter(None, styles))


def _changed_words(lines: list[Line]) -> dict[int, Marks]:
    """Pairs each removed line with a like one among those added in its place. The keys are indexes of `lines`."""
    marks: dict[int, Marks] = {}
    shown = (index for index, line in enumerate(lines) if not line.text.startswith("\\"))
    for is_change, group in groupby(shown, lambda index: lines[index].kind == "change"):
        block = [index for index in group if is_change and len(lines[index].text) <= MAX_LINE_LENGTH]
        added = [index for index in block if lines[index].text[0] == "+"]
        for old in (index for index in block if lines[index].text[0] == "-"):
            tried = [(_compare(lines[old].text[1:], lines[new].text[1:]), new) for new in added[:LOOK_AHEAD]]
            if not tried:
                break
            (likeness, old_marks, new_marks), new = max(tried, key=lambda each: each[0][0])
            if likeness >= LEAST_LIKENESS:
                marks[old], marks[new] = old_marks, new_marks
                del added[: added.index(new) + 1]
    return marks


def _compare(old: str, new: str) -> tuple[float, Marks, Marks]:
    """Returns the share of the two lines that they have in common, spaces aside, and what differs in each."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    old_marks: Marks = set()
    new_marks: Marks = set()
    shared = 0
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_words, new_words).get_opcodes():
        text = "".join(old_words[old_start:old_end])
        is_between_changes = text == " " and old_start > 0 and old_end < len(old_words)
        if kind == "equal" and not is_between_changes:
            shared += len(text.replace(" ", ""))
        else:
            old_marks.update(_offsets(old_words, old_start, old_end))
            new_marks.update(_offsets(new_words, new_start, new_end))
    total = len((old + new).replace(" ", ""))
    return (2 * shared / total if total else 1), old_marks, new_marks


def _offsets(words: list[str], start: int, end: int) -> range:
    return range(sum(map(len, words[:start])), sum(map(len, words[:end])))
