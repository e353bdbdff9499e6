"""Reads keys and pastes from the terminal."""

import asyncio
import codecs
import os
import select
import sys
from collections.abc import Callable

from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from teatro.chat.key_decoder import Decoded, KeyDecoder, Stroke

BURST_SECONDS = 0.02  # nobody types on this soon after Enter
ESCAPE_SECONDS = 0.05  # for the rest of a sequence that starts with Escape
SEQUENCE_SECONDS = 0.5  # for the rest of one that is clearly no key by itself, as over a slow link
_BREAKS = (Keys.ControlM, Keys.ControlJ)


def name_of(stroke: Stroke) -> str:
    """Returns prompt_toolkit's name for the key, or `enter`, `newline`, `tab` or `paste`."""
    key = stroke[-1].key
    if key == Keys.ControlJ or (key == Keys.ControlM and len(stroke) > 1):
        return "newline"
    name = key.value if isinstance(key, Keys) else key
    return ("alt-" if len(stroke) > 1 else "") + {"c-m": "enter", "c-i": "tab", "<bracketed-paste>": "paste"}.get(
        name, name
    )


class Keyboard:
    """Reads keys. If the terminal does not mark pastes, a line break with text right behind it counts as one.

    `reported` gets each escape sequence that is no key.
    """

    def __init__(self, pressed: Callable[[Stroke], None], ended: Callable[[], None]) -> None:
        self.reported: Callable[[str], None] = lambda sequence: None
        self._pressed, self._ended = pressed, ended
        self._characters = codecs.getincrementaldecoder(sys.stdin.encoding)("surrogateescape")
        self._keys = KeyDecoder()
        self._held: list[Stroke] = []
        self._timer: asyncio.TimerHandle | None = None

    def listen(self) -> None:
        asyncio.get_running_loop().add_reader(0, self._read)

    def pause(self) -> None:
        asyncio.get_running_loop().remove_reader(0)

    def feed(self, data: bytes) -> None:
        if self._timer:
            self._timer.cancel()
        strokes = self._strokes(self._keys.feed(self._characters.decode(data)))
        if self._held or any(stroke[-1].key in _BREAKS for stroke in strokes):
            self._held += strokes
        else:
            for stroke in strokes:
                self._pressed(stroke)
        self._wait()

    def _read(self) -> None:
        try:
            if not select.select([0], [], [], 0)[0]:  # Another program may have read it, and this would block.
                return
            data = os.read(0, 1024)
        except OSError:
            data = b""
        if data:
            self.feed(data)
        else:
            self.pause()
            self._ended()

    def _strokes(self, decoded: list[Decoded]) -> list[Stroke]:
        for each in decoded:
            if isinstance(each, str):
                self.reported(each)
        return [each for each in decoded if not isinstance(each, str)]

    def _wait(self) -> None:
        loop = asyncio.get_running_loop()
        if self._held:
            self._timer = loop.call_later(BURST_SECONDS, self._end_burst)
        elif pending := self._keys.pending:
            self._timer = loop.call_later(SEQUENCE_SECONDS if len(pending) > 2 else ESCAPE_SECONDS, self._end_sequence)

    def _end_burst(self) -> None:
        strokes, self._held = self._held, []
        keys = [key for stroke in strokes for key in stroke]
        is_text = all(not isinstance(key.key, Keys) or key.key in (*_BREAKS, Keys.ControlI) for key in keys)
        if is_text and any(key.key in _BREAKS for key in keys[:-1]):
            strokes = [[KeyPress(Keys.BracketedPaste, "".join(key.data for key in keys))]]
        for stroke in strokes:
            self._pressed(stroke)
        self._wait()

    def _end_sequence(self) -> None:
        for stroke in self._strokes(self._keys.flush()):
            self._pressed(stroke)
