"""The escape codes and the terminal's size, for redrawing rows in place."""

import os

# Erase downwards from the second column, then the row: tmux copies the screen into its history
# when it is erased from the top left corner.
ERASE = "\r\x1b[C\x1b[J\r\x1b[K"
WRAP_OFF, WRAP_ON = "\x1b[?7l", "\x1b[?7h"


def terminal_size(descriptor: int) -> os.terminal_size:
    columns, lines = os.get_terminal_size(descriptor) if os.isatty(descriptor) else (0, 0)
    return os.terminal_size((columns or 80, lines or 24))  # a new pseudo-terminal reports zero
