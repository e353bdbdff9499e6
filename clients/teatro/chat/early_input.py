"""Shows what is typed while the editor still loads. The editor then gets the same bytes, as if they were new."""

import contextlib
import os
import re
import select
import threading
import unicodedata

from teatro.chat.screen import Screen
from teatro.plain_text import printable


class EarlyInput:
    """A thread reads and draws, since the main one is busy with imports."""

    def __init__(self, screen: Screen, mark: str) -> None:
        self._screen, self._mark = screen, mark
        self._typed = b""
        if select.select([0], [], [], 0)[0]:  # Until the chat took the terminal, that turned Enter into a line feed.
            self._typed = os.read(0, 4096).replace(b"\n", b"\r")
        self._draw()
        self._stopped, self._stop = os.pipe()
        self._thread: threading.Thread | None = threading.Thread(target=self._echo, daemon=True)
        self._thread.start()

    def finish(self) -> bytes:
        """Stops reading, and returns what was typed. A second call returns nothing."""
        if thread := self._thread:
            self._thread = None
            os.write(self._stop, b".")
            thread.join()
            os.close(self._stop)
            os.close(self._stopped)
        typed, self._typed = self._typed, b""
        return typed

    def _echo(self) -> None:
        with contextlib.suppress(OSError):  # The chat notices a lost terminal by itself.
            while self._stopped not in select.select([0, self._stopped], [], [])[0] and (data := os.read(0, 4096)):
                self._typed += data
                self._draw()

    def _draw(self) -> None:
        """Shows the text up to the first key that only the editor understands."""
        text = printable(re.split(rb"[\x00-\x1f\x7f]", self._typed, maxsplit=1)[0].decode(errors="ignore"))
        width = sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)
        self._screen.draw(["", self._mark + text, "", ""], (1, min(2 + width, self._screen.size.columns - 1)))
