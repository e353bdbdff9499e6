"""Background colours for changed lines and for the user's messages, which depend on the terminal's own background."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

Rgb = tuple[int, int, int]

BACKGROUND_QUERY = "\x1b]11;?\x07"
_REPLY = re.compile(r"\x1b\]11;rgba?:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})", re.IGNORECASE)
MESSAGE = ">"
_HUES = {"+": (46, 180, 80), "-": (248, 70, 70), MESSAGE: (140, 140, 150)}
# These are among the 256 colours, for a terminal that has no others.
_ON_DARK = {"+": (22, 28), "-": (52, 88), MESSAGE: (236, 239)}
_ON_LIGHT = {"+": (194, 157), "-": (224, 217), MESSAGE: (255, 252)}

_reported: Rgb | None = None  # A process draws on one terminal.


class Tint(NamedTuple):
    """The styles of a changed line, and of the words that changed in it."""

    line: str
    word: str


def take_report(sequence: str) -> None:
    """Keeps the background, if `sequence` is the terminal's answer to `BACKGROUND_QUERY`."""
    global _reported
    if reply := _REPLY.match(sequence):
        red, green, blue = (int(part, 16) * 255 // (16 ** len(part) - 1) for part in reply.groups())
        _reported = red, green, blue


def current_tints() -> dict[str, Tint]:
    return tints_for(_reported, os.environ)


def tints_for(background: Rgb | None, environment: Mapping[str, str]) -> dict[str, Tint]:
    """Returns a tint by sign. There are none for an unknown background, since a wrong guess would hide the text."""
    background = background or _declared(environment.get("COLORFGBG", ""))
    if background is None:
        return {}
    is_light = 0.299 * background[0] + 0.587 * background[1] + 0.114 * background[2] > 128
    if environment.get("COLORTERM") in ("truecolor", "24bit"):
        return {sign: Tint(_mixed(background, hue, 0.14), _mixed(background, hue, 0.38)) for sign, hue in _HUES.items()}
    numbers = _ON_LIGHT if is_light else _ON_DARK
    return {sign: Tint(f"48;5;{line}", f"48;5;{word}") for sign, (line, word) in numbers.items()}


def _declared(colours: str) -> Rgb | None:
    """Reads COLORFGBG, which ends with the background's number among the sixteen basic colours."""
    return {"0": (24, 24, 24), "7": (255, 255, 255), "15": (255, 255, 255)}.get(colours.rpartition(";")[2])


def _mixed(background: Rgb, hue: Rgb, share: float) -> str:
    return "48;2;" + ";".join(str(round(own + (its - own) * share)) for own, its in zip(background, hue, strict=True))
