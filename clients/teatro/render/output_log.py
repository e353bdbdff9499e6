"""Gathers the pieces of a running command's output into lines that are safe to show."""

from collections import deque
from itertools import islice

from teatro.plain_text import printable
from teatro_core.messages.events import CommandOutput

MAX_LINE_LENGTH = 2_000


class OutputLog:
    """Keeps the latest lines. `count` is the number of all that came, and a progress bar is one of them."""

    def __init__(self, kept: int, title: str = "") -> None:
        self.title, self.is_running = title, True
        self._lines: deque[str] = deque(maxlen=kept)
        self._finished = 0
        self._open = ""
        self._ends: dict[str, int] = {}  # A call may run several commands.

    @property
    def count(self) -> int:
        return self._finished + bool(self._open)

    @property
    def first(self) -> int:
        """Returns the number of the oldest line that is kept. They count from 0."""
        return self._finished - len(self._lines)

    def add(self, piece: CommandOutput) -> None:
        text = self._open + piece.text
        if (skipped := piece.start - self._ends.get(piece.stream, 0)) > 0:
            text = self._open + ("\n" if self._open else "") + f"[{skipped:,} bytes are not shown]\n{piece.text}"
        self._ends[piece.stream] = piece.end
        *lines, rest = text.split("\n")
        self._lines += lines
        self._finished += len(lines)
        self._open = _last_frame(rest) + ("\r" if rest.endswith("\r") else "")

    def lines(self, start: int, end: int) -> list[str]:
        start = max(start, self.first)
        lines = list(islice(self._lines, start - self.first, max(start, end) - self.first))
        if self._open and start <= self._finished < end:
            lines.append(self._open)
        return [printable(_last_frame(line)).expandtabs(4) for line in lines]

    def latest(self, count: int) -> list[str]:
        return self.lines(self.count - count, self.count)


def _last_frame(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2][:MAX_LINE_LENGTH]
