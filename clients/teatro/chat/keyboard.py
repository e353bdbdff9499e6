"""Turns the terminal's input into keys and pastes."""

import asyncio
from collections.abc import Callable

from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

BURST_SECONDS = 0.02  # nobody types on this soon after Enter
ESCAPE_SECONDS = 0.05  # for the rest of a sequence that starts with Escape
_BREAKS = (Keys.ControlM, Keys.ControlJ)

Stroke = list[KeyPress]  # one key, after Escape if Alt was held


def name_of(stroke: Stroke) -> str:
    """Returns prompt_toolkit's name for the key, or `enter`, `newline`, `tab` or `paste`."""
    key = stroke[-1].key
    if key == Keys.ControlJ or (key == Keys.ControlM and (len(stroke) > 1 or stroke[-1].data != "\r")):
        return "newline"
    name = key.value if isinstance(key, Keys) else key
    return ("alt-" if len(stroke) > 1 else "") + {"c-m": "enter", "c-i": "tab", "<bracketed-paste>": "paste"}.get(
        name, name
    )


class Keyboard:
    """Reads keys. If the terminal does not mark pastes, a line break with text right behind it counts as one."""

    def __init__(self, pressed: Callable[[Stroke], None], ended: Callable[[], None]) -> None:
        self.input = create_input()
        self._pressed, self._ended = pressed, ended
        self._held: list[KeyPress] = []
        self._timer: asyncio.TimerHandle | None = None
        self._first = True

    def listen(self) -> None:
        asyncio.get_running_loop().add_reader(0, self._read)

    def pause(self) -> None:
        asyncio.get_running_loop().remove_reader(0)

    def _read(self) -> None:
        try:
            keys = self.input.read_keys()
        except OSError:
            keys = None
        if keys is None or self.input.closed:
            self.pause()
            return self._ended()
        if self._first:  # until the chat took the terminal, that turned Enter into a line feed
            keys = [KeyPress(Keys.ControlM, "\r") if key.key == Keys.ControlJ else key for key in keys]
            self._first = False
        if self._timer:
            self._timer.cancel()
        if self._held or any(key.key in _BREAKS for key in keys):
            self._held += keys
        else:
            self._deliver(keys)
        self._timer = asyncio.get_running_loop().call_later(BURST_SECONDS if self._held else ESCAPE_SECONDS, self._rest)
        return None

    def _rest(self) -> None:
        keys, self._held = self._held + self.input.flush_keys(), []
        is_text = all(not isinstance(key.key, Keys) or key.key in (*_BREAKS, Keys.ControlI) for key in keys)
        if is_text and any(key.key in _BREAKS for key in keys[:-1]):
            keys = [KeyPress(Keys.BracketedPaste, "".join(key.data for key in keys))]
        self._deliver(keys)

    def _deliver(self, keys: list[KeyPress]) -> None:
        stroke: Stroke = []
        for number, key in enumerate(keys, 1):
            stroke.append(key)
            if key.key != Keys.Escape or number == len(keys) or keys[number].key == Keys.Escape:
                self._pressed(stroke)
                stroke = []
