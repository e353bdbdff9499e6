"""Defines how a placeholder is spelled."""

from teatro_core.runtime.errors import TeatroError

OPENING = "[REDACTED:"
UNLABELLED = "[REDACTED]"  # It is only ever shown, so nothing restores it.
ESCAPE = "text:"
LABEL = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
PATTERN = rf"\[REDACTED:((?:{ESCAPE})*{LABEL})\]"


class PlaceholderError(TeatroError):
    """A call holds a placeholder that cannot be restored. The message is for the model."""


def placeholder(label: str) -> str:
    return f"{OPENING}{label}]"
