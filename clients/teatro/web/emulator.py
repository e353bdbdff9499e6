"""Turns a terminal's output into styled rows, for a client that has no emulator of its own."""

import itertools
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import pyte
from pyte import modes

from teatro_core.messages.base import Message

MAX_SCROLLED = 2000
_KEY_MODES = rb"\x1b\[[<=>][\d;]*[mu]"  # pyte would take these for text or for styles.
_ALTERNATE_SCREENS = {47, 1047, 1049}
_APPLICATION_KEYS, _BRACKETED_PASTE = 1 << 5, 2004 << 5  # pyte shifts private modes

Span = tuple[str, str, str, str]  # text, colour, background, and the letters of bold, italic, underlined and reversed


class Screen(Message, frozen=True):
    """What has changed. `rows` are by number, and `scrolled` left the top. `cursor` is a column and a row."""

    rows: dict[int, list[Span]]
    scrolled: list[list[Span]]
    height: int
    cursor: tuple[int, int] | None
    application_keys: bool
    bracketed_paste: bool


class Emulator(pyte.Screen):
    """`reply` gets the answers to a program's questions, such as where the cursor is."""

    def __init__(self, columns: int, rows: int, reply: Callable[[str], None]) -> None:
        self._scrolled: deque[Any] = deque(maxlen=MAX_SCROLLED)
        self._covered: dict[int, Any] | None = None  # the main screen, while a program has the alternate one
        super().__init__(columns, rows)
        self.write_process_input = reply  # type: ignore[method-assign, assignment]
        self._stream = pyte.ByteStream(self)

    def feed(self, data: bytes) -> None:
        for piece in re.sub(_KEY_MODES, b"", data).replace(b"\x1b", b"\0\x1b").split(b"\0"):
            try:
                self._stream.feed(piece)
            except (TypeError, ValueError, IndexError, UnboundLocalError):
                continue  # pyte raises at a sequence that it half knows, which then costs only the text up to the next

    def changes(self) -> Screen:
        rows = {number: self._spans(self.buffer[number]) for number in self.dirty if number < self.lines}
        scrolled = [self._spans(line) for line in self._scrolled]
        self.dirty.clear()
        self._scrolled.clear()
        cursor = (min(self.cursor.x, self.columns - 1), self.cursor.y) if modes.DECTCEM in self.mode else None
        return Screen(rows, scrolled, self.lines, cursor, _APPLICATION_KEYS in self.mode, _BRACKETED_PASTE in self.mode)

    def index(self) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and self._covered is None:
            self._scrolled.append(self.buffer[0])
        super().index()

    def fit(self, columns: int, rows: int) -> None:
        """Resizes the screen. pyte alone would drop rows at the top even when those at the bottom are empty."""
        self.set_margins()
        surplus, column = max(0, self.cursor.y + 1 - rows), self.cursor.x
        row, self.cursor.y = self.cursor.y - surplus, self.lines - 1
        for _ in range(surplus):
            self.index()
        for number in range(rows, self.lines):
            self.buffer.pop(number, None)
        self.lines = rows
        self.resize(rows, columns)
        self.cursor.x, self.cursor.y = min(column, columns - 1), row
        self.dirty.update(range(rows))

    def set_mode(self, *numbers: int, **options: Any) -> None:
        if options.get("private") and _ALTERNATE_SCREENS.intersection(numbers) and self._covered is None:
            self.save_cursor()
            self._covered = dict(self.buffer)
            self._show({})
        super().set_mode(*numbers, **options)

    def reset_mode(self, *numbers: int, **options: Any) -> None:
        if options.get("private") and _ALTERNATE_SCREENS.intersection(numbers) and self._covered is not None:
            self._show(self._covered)
            self._covered = None
            self.restore_cursor()
        super().reset_mode(*numbers, **options)

    def select_graphic_rendition(self, *numbers: int, private: bool = False) -> None:
        if not private:
            super().select_graphic_rendition(*numbers)

    def _show(self, lines: dict[int, Any]) -> None:
        self.buffer.clear()
        self.buffer.update(lines)
        self.dirty.update(range(self.lines))

    def _spans(self, line: Any) -> list[Span]:
        cells = (line[column] for column in range(min(self.columns, max(line, default=-1) + 1)))
        return [("".join(cell.data for cell in run), *look) for look, run in itertools.groupby(cells, _look)]


def _look(cell: Any) -> tuple[str, str, str]:
    styles = {"b": cell.bold, "i": cell.italics, "u": cell.underscore, "r": cell.reverse}
    marks = "".join(mark for mark, is_set in styles.items() if is_set)
    return cell.fg, cell.bg, marks
