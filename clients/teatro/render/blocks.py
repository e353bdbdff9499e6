"""Markdown's block structure, read one line at a time.

A parser of whole documents would have to read a growing list or code block again at every delta. This one
looks at each line once, and holds back only the open paragraph or batch of table rows.
"""

import re
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from teatro.palette import BOLD, CYAN, DIM, MAGENTA
from teatro.render.highlight import can_highlight, highlight
from teatro.render.inline import inline
from teatro.render.rows import Row, cells, trimmed, wrap
from teatro.render.table import Table

MAX_PARAGRAPH_LENGTH = 2000  # characters held back; emphasis cannot span the cut
MAX_NESTING_DEPTH = 12
NARROWEST_TEXT = 10

_SHELLS = ("sh", "bash", "zsh", "shell", "console", "fish", "powershell")
_RULE = r"([-*_])(?: *\1){2,} *"


class Container(NamedTuple):
    """An open quote or list item."""

    marker: str  # what the next row shows
    indent: int = 0  # of an item's content in the source
    least_indent: int = 0  # models often indent less than CommonMark asks


class Fence(NamedTuple):
    marker: str
    indent: int
    language: str
    opener: str = ""


QUOTE = Container("│ ")


class Blocks:
    def __init__(self, width: Callable[[], int], colour: bool) -> None:
        self._width = width
        self._colour = colour
        self._rows: list[Row] = []
        self._containers: list[Container] = []
        self._paragraph: list[str] = []
        self._held = 0
        self._table: Table | None = None
        self._fence: Fence | None = None
        self._long_code: list[str] = []
        self._mid_line = False
        self._started = False
        self._gap = self._ends_with_gap = False

    def take(self) -> list[Row]:
        """Returns the rows that have become final since the last call."""
        rows, self._rows = self._rows, []
        return rows

    def fork(self) -> "Blocks":
        """Returns a copy that can be finished for a preview, at a cost that does not grow with the text."""
        twin = copy(self)
        twin._rows = []
        twin._containers = list(self._containers)
        twin._paragraph = list(self._paragraph)
        twin._table = copy(self._table)
        twin._long_code = self._long_code[-1:]
        return twin

    def add(self, text: str, ends_line: bool = True) -> None:
        """Take a line, or one piece of a very long one."""
        continues, self._mid_line = self._mid_line, not ends_line
        if not continues:
            self._line(text)
        elif self._long_code:
            self._code(text)
        else:
            self._close_leaf()
            self._prose(text)

    def finish(self) -> None:
        if self._mid_line:
            self.add("")
        self._close_leaf()
        self._close_containers(0)

    def _line(self, line: str) -> None:
        matched, text = self._match_containers(line)
        if self._fence and matched == len(self._containers):
            self._fenced(self._fence, text)
            return
        self._fence = None
        if not text.strip():
            self._close_leaf()
            self._close_containers(matched)
            self._gap = self._started
            return
        if matched == len(self._containers) and self._continues_leaf(text.strip()):
            return
        opened, text = _open_containers(text, MAX_NESTING_DEPTH - matched)
        if opened or matched < len(self._containers):
            self._close_leaf()
            self._close_containers(matched)
        if self._gap:
            self._add_gap()
        self._containers += opened
        self._leaf(text)

    def _add_gap(self) -> None:
        self._gap, self._ends_with_gap = False, True
        self._rows.append(trimmed([(each.marker, DIM) for each in self._containers]))

    def _match_containers(self, line: str) -> tuple[int, str]:
        """Returns how many open containers the line continues, and the line without their markers."""
        for depth, container in enumerate(self._containers):
            if container is QUOTE:
                if not (quote := re.match(" {0,3}> ?", line)):
                    return depth, line
                line = line[quote.end() :]
            elif self._fence or not line.strip() or _indent(line) >= container.least_indent:
                line = _dedent(line, container.indent)
            else:
                return depth, line
        return len(self._containers), line

    def _continues_leaf(self, text: str) -> bool:
        if self._table and "|" in text and not re.match(r"(#+|[-*+]|\d+[.)]) |>|```", text):
            if self._table.add(text):
                self._emit(self._table.flush(self._room()))
            return True
        if self._paragraph and (table := Table.begin(self._paragraph[-1], text)):
            self._paragraph.pop()
            self._close_leaf()
            self._table = table
            return True
        if len(self._paragraph) == 1 and re.fullmatch("={3,}|-{3,}", text):
            self._heading(self._paragraph.pop(), 1 if text[0] == "=" else 2)
            return True
        return False

    def _leaf(self, text: str) -> None:
        bare = text.strip()
        if fence := re.fullmatch(r"(`{3,}(?!.*`)|~{3,})\s*([\w+#-]*).*", bare):
            self._close_leaf()
            self._show_markers()
            self._fence = Fence(fence[1], _indent(text), fence[2] if self._colour else "")
            if not self._colour:  # nothing else would tell the code from prose
                self._flush_left([(bare, "")])
            elif self._started and not self._ends_with_gap:
                self._add_gap()
        elif _indent(text) >= 4 and not self._paragraph:
            self._close_leaf()
            self._show_markers()
            self._code(_dedent(text, 4))
        elif heading := re.fullmatch(r"(#{1,6})\s+(.*?)(?: #+)?", bare):
            self._heading(heading[2], len(heading[1]))
        elif re.fullmatch(_RULE, bare):
            self._close_leaf()
            self._emit([[("─" * self._room(), DIM)]])
        else:
            if self._table or self._held > MAX_PARAGRAPH_LENGTH:
                self._close_leaf()
            self._prose(bare)

    def _prose(self, text: str) -> None:
        if text := text.strip():
            self._paragraph.append(text)
            self._held += len(text)

    def _heading(self, text: str, level: int) -> None:
        self._close_leaf()
        if not self._colour:
            text = f"{'#' * level} {text}"
        self._emit(wrap(inline(text, f"{BOLD};{MAGENTA}" if level <= 2 else BOLD), self._room()))

    def _fenced(self, fence: Fence, text: str) -> None:
        bare = text.strip()
        if bare.startswith(fence.marker) and not bare.strip(fence.marker[0]) and _indent(text) < fence.indent + 4:
            self._fence = None
            if self._colour:
                self._gap = self._started and not self._ends_with_gap
            else:
                self._flush_left([(bare, "")])
        else:
            self._code(_dedent(text, fence.indent))

    def _code(self, text: str) -> None:
        self._long_code.append(text)
        if self._mid_line:
            return
        line, self._long_code = "".join(self._long_code), []
        row = [(line, CYAN if self._fence else "")]
        if self._fence and can_highlight(self._fence.language):
            row, opener = highlight(self._fence.language, self._fence.opener, line)
            if self._fence.language.lower() in _SHELLS:  # most of a command has no syntax colour
                row = [(text, style or CYAN) for text, style in row]
            self._fence = self._fence._replace(opener=opener)
        self._flush_left(row)

    def _close_leaf(self) -> None:
        if self._paragraph:
            self._emit(wrap(inline("\n".join(self._paragraph)), self._room()))
        if self._table:
            self._emit(self._table.flush(self._room()))
        self._paragraph, self._held, self._table = [], 0, None

    def _close_containers(self, keep: int) -> None:
        self._show_markers(keep)
        del self._containers[keep:]

    def _show_markers(self, depth: int = 0) -> None:
        """An item that is empty, or begins with code, has its marker on a row of its own."""
        if any(each is not QUOTE and each.marker.strip() for each in self._containers[depth:]):
            self._emit([[]])

    def _room(self) -> int:
        return max(NARROWEST_TEXT, self._width() - cells(self._margin()))

    def _margin(self) -> Row:
        return [(each.marker, DIM if each is QUOTE else "") for each in self._containers]

    def _emit(self, rows: list[Row]) -> None:
        for row in rows:
            self._flush_left(trimmed(self._margin() + row))
            self._containers = [
                each if each is QUOTE else each._replace(marker=" " * len(each.marker)) for each in self._containers
            ]

    def _flush_left(self, row: Row) -> None:
        """Code goes straight here, with no margin and no wrapping, so that it copies as it was written."""
        self._rows.append(row)
        self._started, self._ends_with_gap = True, False


def _open_containers(text: str, most: int) -> tuple[list[Container], str]:
    opened: list[Container] = []
    while len(opened) < most and not re.fullmatch(_RULE, text.strip()):
        if start := re.match(" {0,3}> ?", text):
            opened.append(QUOTE)
        elif start := re.match(r"( {0,3})([-*+]|[0-9]{1,9}[.)])(?: {1,4}(?! )|[ \t]|$)", text):
            marker = "•" if start[2] in "-*+" else start[2]
            opened.append(Container(f"{marker} ", max(start.end(), start.end(2) + 1), len(start[1]) + 2))
        else:
            break
        text = text[start.end() :]
    return opened, text


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _dedent(line: str, columns: int) -> str:
    removed = count = 0
    while removed < columns and line[count : count + 1] in (" ", "\t"):
        removed += 1 if line[count] == " " else 4 - removed % 4
        count += 1
    return line[count:]
