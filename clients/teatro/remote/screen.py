"""Lends the caller's terminal to a command on another machine."""

import contextlib
import os
import termios
import tty
from typing import Any

from teatro_core.messages.relay import Window


class Screen:
    """In a pipeline another program, such as a pager, may need the keys. Then they are taken only at a prompt."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._shared = not os.isatty(1)
        self._at_prompt = False
        self._saved: list[Any] | None = None

    @classmethod
    def open(cls) -> "Screen | None":
        try:
            return cls(os.open("/dev/tty", os.O_RDWR))
        except OSError:  # there is no controlling terminal
            return None

    @property
    def window(self) -> Window:
        rows, columns = termios.tcgetwinsize(self.descriptor)
        return Window(rows=rows, columns=columns)

    @property
    def is_taken(self) -> bool:
        return self._saved is not None

    def note(self, output: bytes) -> None:
        self._at_prompt = output.endswith(b" ") or (self._at_prompt and b"\n" not in output)

    def adjust(self, linked: bool) -> None:
        """Pass each key on as it is typed, while there is a link and this job is in the foreground."""
        wanted = linked and (self._at_prompt or not self._shared) and os.tcgetpgrp(self.descriptor) == os.getpgrp()
        if not wanted:
            self.release()
        elif self._saved is None:
            self._saved = termios.tcgetattr(self.descriptor)
            tty.setraw(self.descriptor)  # which also discards what was typed meanwhile
            if self._shared or not os.isatty(2):
                modes = termios.tcgetattr(self.descriptor)
                modes[tty.OFLAG] = self._saved[tty.OFLAG]  # for the other programs that write here
                termios.tcsetattr(self.descriptor, termios.TCSANOW, modes)

    def discard_keys(self) -> None:
        if self.is_taken:
            termios.tcflush(self.descriptor, termios.TCIFLUSH)

    def release(self) -> None:
        if self._saved is not None:
            with contextlib.suppress(termios.error):  # it has hung up
                termios.tcsetattr(self.descriptor, termios.TCSANOW, self._saved)
            self._saved = None
