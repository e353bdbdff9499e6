"""Plain text that is safe to print."""

import os
import re
import time
from typing import IO

from teatro import palette

_STAND_INS = {code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"}
_STAND_INS[0x7F] = "\u2421"
# C1 controls, and the marks that reorder text and so could disguise a command.
_STAND_INS |= dict.fromkeys((*range(0x80, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)), "\ufffd")
# `translate` raises and catches an error for each character that the table lacks, which would be most of its time.
_STAND_INS = {code: chr(code) for code in range(0x7F)} | _STAND_INS
_STYLES = {"bold": palette.BOLD, "dim": palette.DIM, "red": palette.RED, "green": palette.GREEN, "cyan": palette.CYAN}


def printable(text: str) -> str:
    """Text from a user, a file or a model, with nothing in it that a terminal would obey."""
    return text.replace("\r\n", "\n").translate(_STAND_INS)


def one_line(text: str, width: int) -> str:
    """The start of `text` on one line."""
    start = text[: width * 4]
    line = " ".join((start if start.isprintable() else printable(start)).split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def fenced(text: str, language: str = "") -> str:
    """Returns a Markdown code block, whose fence is longer than any run of backticks in the text."""
    fence = max(re.findall("`+", text), key=len) + "`" if "```" in text else "```"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def wants_colour(stream: IO[str]) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str, colour: bool) -> str:
    return palette.paint(text, _STYLES[style]) if colour else text


def local_time(when: float | None) -> str:
    return "" if when is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(when))
