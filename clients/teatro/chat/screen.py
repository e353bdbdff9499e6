"""The terminal: finished text goes once into its scrollback, and a few live rows under that are redrawn."""

import contextlib
import os
import termios
from collections.abc import Iterator

from teatro.render.terminal import ERASE, WRAP_OFF, WRAP_ON, terminal_size

PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} "
_PASTE_ON, _PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"
# These ask for keys such as Shift+Enter to be told apart: by the kitty protocol, and by xterm's modifyOtherKeys.
_KEYS_ON, _KEYS_OFF = "\x1b[>5u\x1b[>4;1m", "\x1b[<u\x1b[>4m"
_FOCUS_ON, _FOCUS_OFF = "\x1b[?1004h", "\x1b[?1004l"
# A terminal that keeps no stack of titles is left with an empty one, which most take for their default.
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b]0;\x07\x1b[23;0t"
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_OTHER_SCREEN, _OWN_SCREEN = "\x1b[?1049h\x1b[H", "\x1b[?1049l"
_INPUT_FLAGS, _LOCAL_FLAGS, _CHARACTERS = 0, 3, 6

Place = tuple[int, int]  # row and column


class Screen:
    """Between frames the cursor rests at the top of the live rows, or under empty ones only.

    A resize rewraps rows, so no count of them would lead back to the top.
    """

    def __init__(self) -> None:
        self._cooked = termios.tcgetattr(0)
        self._finished: list[str] = []
        self._rows: list[str] = []
        self._cursor: Place | None = None
        self._drawn_at = self.size
        self._title = ""
        self.is_taken = self._on_other_screen = self._reports_focus = False

    @property
    def size(self) -> os.terminal_size:
        return terminal_size(1)

    def take(self) -> None:
        """Read keys one by one. Those typed so far stay in the terminal's queue."""
        with contextlib.suppress(termios.error):
            mode = termios.tcgetattr(0)
            if mode[_LOCAL_FLAGS] & termios.ICANON:  # something else has had the terminal, and moved the cursor
                self._rows, self._cursor = [], None
            mode[_INPUT_FLAGS] &= ~(termios.IXON | termios.ICRNL | termios.INLCR | termios.IGNCR)
            mode[_LOCAL_FLAGS] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            mode[_CHARACTERS][termios.VMIN], mode[_CHARACTERS][termios.VTIME] = 1, 0
            termios.tcsetattr(0, termios.TCSANOW, mode)
        was_taken, self.is_taken = self.is_taken, True
        self.write((_KEYS_OFF if was_taken else "") + _KEYS_ON + _PASTE_ON)

    def release(self) -> None:
        """Leave the terminal as it was found, with all finished text."""
        if self.is_taken:
            self.draw([])
            self.write(_KEYS_OFF + _PASTE_OFF + _FOCUS_OFF + _SHOW_CURSOR)
            self.set_title("")
            self.is_taken = self._reports_focus = False
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._cooked)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        self.release()
        try:
            yield
        finally:
            self.take()

    def print(self, text: str) -> None:
        """Queues whole lines, which go out with the next frame."""
        self._finished.append(text)

    def set_title(self, title: str) -> None:
        """`title` must hold no control code. An empty one brings back the terminal's own."""
        if self.is_taken and title != self._title:
            saving = "" if self._title else _SAVE_TITLE
            self.write(f"{saving}\x1b]0;{title}\x07" if title else _RESTORE_TITLE)
            self._title = title

    def report_focus(self) -> None:
        """Has the terminal say when it gains or loses the focus, until it is released."""
        if self.is_taken and not self._reports_focus:
            self._reports_focus = True
            self.write(_FOCUS_ON)

    def clear(self) -> None:
        self.draw([])
        self.write("\x1b[H\x1b[2J")

    def draw(self, rows: list[str], cursor: Place | None = None, whole: bool = False) -> None:
        """Writes one frame at once. With `whole`, it goes to the alternate screen and finished text waits."""
        size = self.size
        finished = "" if whole else "".join(self._finished)
        moved = whole != self._on_other_screen
        afresh = bool(finished) or moved or size != self._drawn_at or not rows or not self._rows
        if not self.is_taken or (not afresh and (rows, cursor) == (self._rows, self._cursor)):
            return
        row, column = self._cursor or (0, 0)
        frame = "\x1b[H" if self._on_other_screen else "\r" + "\x1b[A" * (row + column // size.columns)
        if afresh:
            frame += ERASE + ((_OTHER_SCREEN if whole else _OWN_SCREEN) if moved else "") + finished
        before = [] if afresh else self._rows
        changes = ("" if before[n : n + 1] == [text] else f"\x1b[K{text}" for n, text in enumerate(rows))
        wiped = ["\x1b[K"] * (len(before) - len(rows))
        frame += WRAP_OFF + "\r\n".join([*changes, *wiped]) + WRAP_ON + "\r" + "\x1b[A" * (len(rows) + len(wiped) - 1)
        if cursor:
            frame += "\x1b[B" * cursor[0] + f"\x1b[{cursor[1] + 1}G" + _SHOW_CURSOR
        if not whole:
            self._finished.clear()
        self._rows, self._cursor, self._drawn_at, self._on_other_screen = rows, cursor, size, whole
        self.write(_BEGIN_FRAME + _HIDE_CURSOR + frame + _END_FRAME)

    def write(self, text: str) -> None:
        # A terminal that has gone takes nothing, and its hangup ends the chat.
        with contextlib.suppress(OSError), open(1, "wb", closefd=False) as terminal:
            terminal.write(text.encode(errors="replace"))
