"""A running command's latest lines on a terminal, which are erased before anything else is written."""

from typing import TextIO

from teatro.plain_text import paint
from teatro.render.terminal import ERASE, WRAP_OFF, WRAP_ON, terminal_size

TAIL_LINES = 5


class LiveTail:
    """The cursor rests at their start, so erasing them needs no count of rows, which a resize would make wrong."""

    def __init__(self, stream: TextIO, colour: bool) -> None:
        self._stream, self._colour = stream, colour
        self._is_shown = False

    def draw(self, lines: tuple[str, ...]) -> None:
        size = terminal_size(self._stream.fileno())
        shown = lines[-max(1, min(TAIL_LINES, size.lines - 2)) :]
        if rows := [paint(f"  {line}"[: size.columns - 1], "dim", self._colour) for line in shown]:
            self._write(ERASE + WRAP_OFF + "\n".join(rows) + WRAP_ON + "\r" + "\x1b[A" * (len(rows) - 1))
            self._is_shown = True

    def erase(self) -> None:
        if self._is_shown:
            self._write(ERASE)
            self._is_shown = False

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
