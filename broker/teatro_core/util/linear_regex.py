"""Patterns that a user or a model wrote. RE2 takes time in proportion to the text, whatever the pattern."""

from typing import Any

MAX_MEMORY = 64 << 20  # An automaton that outgrows this falls back to a far slower engine.


class BadRegexError(ValueError):
    """The message is RE2's reason. After a colon, it may quote the pattern."""


def options(*, unicode: bool = False) -> Any:
    """Returns the options for every pattern and set. Without `unicode` those match byte by byte."""
    import re2

    chosen = re2.Options()
    chosen.log_errors, chosen.max_mem = False, MAX_MEMORY
    if not unicode:
        chosen.encoding = re2.Options.Encoding.LATIN1
    return chosen


def compile_linear(pattern: str | bytes) -> Any:
    import re2

    try:
        return re2.compile(pattern, options(unicode=True))
    except re2.error as error:
        raise BadRegexError(error.args[0].decode(errors="replace")) from None
