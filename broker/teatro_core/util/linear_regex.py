"""Patterns that a user or a model wrote. RE2 takes time in proportion to the text, whatever the pattern."""

from typing import Any


class BadRegexError(ValueError):
    """The message is RE2's reason. After a colon, it may quote the pattern."""


def compile_linear(pattern: str | bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise BadRegexError(error.args[0].decode(errors="replace")) from None
