"""Styles as SGR parameters.

Only the terminal's own colours are used, and never black, white or yellow, each of which vanishes on some theme.
"""

BOLD = "1"
DIM = "2"
ITALIC = "3"
UNDERLINE = "4"
REVERSED = "7"
STRIKE = "9"
RED = "31"
GREEN = "32"
MAGENTA = "35"
CYAN = "36"


def paint(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style and text else text
