"""Background colours for added and removed lines, which depend on the terminal's own background."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

Rgb = tuple[int, int, int]

BACKGROUND_QUERY = "\x1b]11;?\x07"
_REPLY = re.compile(r"\x1b\]11;rgba?:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})", re.IGNORECASE)
_HUES = {"+": (46, 180, 80), "-": (248, 70, 70)}
_NUMBERED = {("+", False): (22, 28), ("-", False): (52, 88), ("+", True): (194, 157), ("-", True): (224, 217)}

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
    return {sign: Tint(*(f"48;5;{number}" for number in _NUMBERED[sign, is_light])) for sign in _HUES}


def _declared(colours: str) -> Rgb | None:
    """Reads COLORFGBG, which ends with the background's number among the sixteen basic colours."""
    return {"0": (24, 24, 24), "7": (255, 255, 255), "15": (255, 255, 255)}.get(colours.rpartition(";")[2])


def _mixed(background: Rgb, hue: Rgb, share: float) -> str:
    return "48;2;" + ";".join(str(round(own + (its - own) * share)) for own, its in zip(background, hue, strict=True))
