"""Turns a key's name into the DevTools events that press it."""

from teatro_actors.browser.tab import Json
from teatro_core.runtime.errors import UsageError

_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "cmd": 4, "shift": 8}
_SHIFT = _MODIFIERS["shift"]
_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "Space": 32, "Delete": 46}
_CODES |= {"PageUp": 33, "PageDown": 34, "End": 35, "Home": 36}
_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


def key_events(chord: str) -> list[Json]:
    *held, name = [*chord[:-1].split("+")[:-1], "+"] if chord.endswith("+") else chord.split("+")
    named = next((known for known in _CODES if known.lower() == name.lower()), "")
    if not (named or len(name) == 1) or not all(word.lower() in _MODIFIERS for word in held):
        raise UsageError(
            f"Give `key` as one character or one of {', '.join(_CODES)}, after any Control+, Shift+, Alt+."
        )
    modifiers = sum({_MODIFIERS[word.lower()] for word in held})
    is_command = bool(modifiers & ~_SHIFT)
    if (is_command and name.lower() in ("c", "v", "x")) or (modifiers == _SHIFT and named == "Delete"):
        raise UsageError("The clipboard is the user's, so keys cannot copy, cut or paste. Type the text instead.")
    if named:
        key, code, number = " " if named == "Space" else named, named, _CODES[named]
    else:
        key, is_plain = name.upper() if modifiers == _SHIFT else name, name.isascii() and name.isalnum()
        code = f"{'Digit' if name.isdigit() else 'Key'}{name.upper()}" if is_plain else ""
        number = ord(name.upper()) if is_plain else 0
    typed = "" if is_command else "\r" if key == "Enter" else key if len(key) == 1 else ""
    event = {"key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers}
    commands = ["selectAll"] if is_command and name.lower() == "a" else []  # macOS leaves this to its menus
    down = {"type": "keyDown" if typed else "rawKeyDown", "text": typed, "commands": commands}
    return [event | down, event | {"type": "keyUp"}]
