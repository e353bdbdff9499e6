"""Splits a terminal's input into keys, pastes and reports, so that no part of an escape sequence is taken for text."""

import re
import sys

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

Stroke = list[KeyPress]  # one key, after Escape if Alt was held
Decoded = Stroke | str  # A string is a sequence that is no known key, such as a report of the terminal's.

ESCAPE = "\x1b"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_SEQUENCE = re.compile(
    r"""\x1b(?: \[M...                             # an old mouse report
              | \[\[[A-E] | \[\d+\$                # keys of the Linux console and of rxvt
              | \[(?![M\[])[0-?]*[ -/]*[@-~]       # a control sequence
              | O[\d;]*[@-~]                       # a keypad or function key
              | [\]P_^X][^\x07\x1b]*(?:\x07|\x1b\\)  # a string, such as the answer to a query
    )""",
    re.VERBOSE | re.DOTALL,
)
_UNFINISHED = re.compile(r"\x1b(?:\x1b|\[M.{0,2}|\x1b?\[\[?[0-?]*[ -/]*|O[\d;]*|[\]P_^X][ -~]*\x1b?)?\Z", re.DOTALL)
# These spell a key as its code and its modifiers: the kitty protocol, and xterm's modifyOtherKeys.
_KITTY_KEY = re.compile(r"\x1b\[(?P<code>\d{1,7})(?::\d*(?::(?P<base>\d{1,7}))?)?(?:;(?P<held>\d{1,3})(?::[12])?)?u")
_XTERM_KEY = re.compile(r"\x1b\[27;(?P<held>\d{1,3});(?P<code>\d{1,7})~")
_NAMED_KEY = re.compile(r"\x1b\[(\d+);(\d{1,3})(?::[12])?([A-Z~])")
_SHIFT, _ALT, _CONTROL, _LOCKS = 1, 2, 4, 64 | 128
_KEYPAD = dict(enumerate("0123456789./*-+\r=,", 57399))
_KEYPAD_MOVES = dict(enumerate(("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~"), 57417))
_FUNCTION_CODES = range(0xD800, 0xF900)


class KeyDecoder:
    """`pending` is the start of a sequence, which waits for its rest or for `flush`."""

    def __init__(self) -> None:
        self.pending = ""
        self._paste: list[str] | None = None

    def feed(self, text: str) -> list[Decoded]:
        text, self.pending, at = self.pending + text, "", 0
        found: list[Decoded] = []
        while at < len(text):
            if self._paste is not None:
                end = text.find(_PASTE_END, at)
                if end < 0:  # Its last characters may begin the end mark.
                    end = max(at, len(text) - len(_PASTE_END))
                    self._paste.append(text[at:end])
                    self.pending = text[end:]
                    break
                found.append([KeyPress(Keys.BracketedPaste, "".join([*self._paste, text[at:end]]))])
                self._paste, at = None, end + len(_PASTE_END)
            elif text[at] != ESCAPE:
                found.append(_character(text[at]))
                at += 1
            elif text.startswith(_PASTE_START, at):
                self._paste, at = [], at + len(_PASTE_START)
            elif sequence := _SEQUENCE.match(text, at):
                found.append(_key_of(sequence[0]) or sequence[0])
                at = sequence.end()
            elif _UNFINISHED.match(text, at):
                self.pending = text[at:]
                break
            elif text[at + 1] == ESCAPE:
                found.append(_character(ESCAPE))
                at += 1
            else:
                found.append(_character(ESCAPE) + _character(text[at + 1]))
                at += 2
        return found

    def flush(self) -> list[Decoded]:
        """Nothing more has come, so an Escape is the key itself, and a longer start of a sequence is dropped."""
        if self._paste is not None:
            return []
        text, self.pending = self.pending, ""
        if not text.strip(ESCAPE):
            return [_character(ESCAPE) for _ in text]
        return [_character(ESCAPE) + _character(text[1])] if len(text) == 2 else [text]


def _character(character: str) -> Stroke:
    key = ANSI_SEQUENCES.get(character, character)
    assert isinstance(key, str)
    return [KeyPress(key, character)]


def _key_of(sequence: str) -> Stroke | None:
    if found := _KITTY_KEY.fullmatch(sequence) or _XTERM_KEY.fullmatch(sequence):
        held = _modifiers(found["held"])
        # The base is the key at the same place of a Latin layout, so Ctrl+C works on a Cyrillic one.
        base = found.groupdict().get("base") if held & (_CONTROL | _ALT) and int(found["code"]) > 127 else None
        return _modified(int(base or found["code"]), held)
    if found := _NAMED_KEY.fullmatch(sequence):
        if held := _modifiers(found[2]):
            sequence = f"\x1b[{found[1]};{held + 1}{found[3]}"
        else:
            sequence = f"\x1b[{found[1]}~" if found[3] == "~" else f"\x1b[{found[3]}"
    if sequence == "\x1bOM":  # Konsole sends this for Shift+Enter.
        return _character("\n")
    keys = ANSI_SEQUENCES.get(sequence)
    if keys is None or keys == Keys.Ignore:
        return None
    # A key has no data, since the editor inserts that of a key that it has no use for.
    return [KeyPress(key, "") for key in (keys if isinstance(keys, tuple) else (keys,))]


def _modifiers(field: str | None) -> int:
    return max(0, int(field or 1) - 1) & ~_LOCKS


def _modified(code: int, held: int) -> Stroke | None:
    if code in _KEYPAD_MOVES:
        return _key_of(f"\x1b[{_KEYPAD_MOVES[code]}")
    code = ord(_KEYPAD[code]) if code in _KEYPAD else code
    if code in _FUNCTION_CODES or code > sys.maxunicode or held & ~(_SHIFT | _ALT | _CONTROL):
        return None
    character = chr(code)
    if character == "\r" and held:
        return _character("\n")
    if character == "\t" and held & _SHIFT:
        return [KeyPress(Keys.BackTab, "")]
    if character in "\x7f\b" and held & _CONTROL:
        return _character(ESCAPE) + _character("\x7f")
    if held & _CONTROL and code >= ord(" "):
        character = {" ": "@", "/": "_", "-": "_"}.get(character, character)
        if not "@" <= character <= "z":
            return None
        character = chr(ord(character) & 0x1F)
    elif held & _SHIFT and len(character.upper()) == 1:
        character = character.upper()
    return _character(ESCAPE) + _character(character) if held & _ALT else _character(character)
