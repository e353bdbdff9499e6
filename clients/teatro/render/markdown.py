"""Markdown rendered for a terminal while it is still arriving."""

from collections.abc import Callable
from io import IncrementalNewlineDecoder

from teatro.plain_text import printable
from teatro.render.blocks import Blocks
from teatro.render.rows import fold, painted

PENDING_ROWS = 6
MAX_PIECE_LENGTH = 4000  # a longer line is read in pieces, which bounds the work of one step


class MarkdownStream:
    """Splits an answer into final text, to be printed once, and a short preview of the rest.

    The final text does not depend on how the answer was chunked.
    """

    def __init__(self, width: Callable[[], int], colour: bool) -> None:
        self._width = width
        self._colour = colour
        self._blocks = Blocks(width, colour)
        self._newlines = IncrementalNewlineDecoder(None, translate=True)
        self._tail = ""

    def feed(self, text: str) -> str:
        """Returns the whole rows that `text` has made final."""
        *lines, tail = (self._tail + self._newlines.decode(text)).split("\n")
        for line in lines:
            self._blocks.add(_clean(self._cut(line)))
        self._tail = self._cut(tail)
        return self._final()

    def pending(self) -> list[str]:
        """Returns the last few rows of what is not yet final, none wider than the terminal."""
        preview = self._blocks.fork()
        if self._tail:
            preview.add(_clean(self._tail))
        preview.finish()
        width = max(2, self._width())
        rows = [
            part
            for row in preview.take()[-PENDING_ROWS:]
            for part in fold([(text.replace("\t", "    "), style) for text, style in row], width)
        ]
        return [painted(row, self._colour) for row in rows[-PENDING_ROWS:]]

    def finish(self) -> str:
        """Returns the rest of the answer. The stream is then ready for another."""
        if self._tail:
            self._blocks.add(_clean(self._tail))
        self._blocks.finish()
        rest = self._final()
        self._blocks, self._tail = Blocks(self._width, self._colour), ""
        self._newlines.reset()
        return rest

    def _cut(self, line: str) -> str:
        """Pass on the front of an overlong line, cut at places that depend only on its text; return the rest."""
        start = 0
        while len(line) - start > MAX_PIECE_LENGTH:
            limit = start + MAX_PIECE_LENGTH
            end = line.rfind(" ", start + MAX_PIECE_LENGTH // 2, limit) + 1 or limit
            self._blocks.add(printable(line[start:end]), ends_line=False)
            start = end
        return line[start:]

    def _final(self) -> str:
        return "".join(painted(row, self._colour) + "\n" for row in self._blocks.take())


def _clean(line: str) -> str:
    return printable(line.removeprefix("\ufeff"))
