"""The patterns of rules: a literal prefix (a leading `^` is accepted), or a regex after `re:`."""

from functools import lru_cache
from typing import Any

from teatro_core.runtime.errors import UsageError
from teatro_core.util.linear_regex import BadRegexError, compile_linear

REGEX_MARK = "re:"
WORD_ENDS = ("", " ", "\n", "/", "?", "#", "=")


class PatternError(UsageError):
    """A pattern does not parse."""


def matches(pattern: str, text: str) -> bool:
    """A regex may match anywhere. The prefix `ls ` also matches a bare `ls`. Raises `PatternError`."""
    if pattern.startswith(REGEX_MARK):
        return _compile(pattern).search(text.encode(errors="replace")) is not None
    return (text + " ").startswith(pattern.removeprefix("^"))


def allows(pattern: str, text: str) -> bool:
    """As `matches`, but a prefix that ends in a letter or digit ends a word: `ls` allows `ls -l`, and not `lsof`."""
    prefix = pattern.removeprefix("^")
    if pattern.startswith(REGEX_MARK) or not prefix[-1:].isalnum():
        return matches(pattern, text)
    return text.startswith(prefix) and text[len(prefix) : len(prefix) + 1] in WORD_ENDS


def could_match(pattern: str, beginning: str) -> bool:
    """Whether a text that starts with `beginning`, and goes on in an unknown way, could match a literal prefix."""
    return not pattern.startswith(REGEX_MARK) and pattern.removeprefix("^").startswith(beginning)


def check_pattern(pattern: str) -> None:
    """Raises `PatternError` unless the pattern parses."""
    matches(pattern, "")


@lru_cache(maxsize=512)
def _compile(pattern: str) -> Any:
    try:
        return compile_linear(pattern.removeprefix(REGEX_MARK).encode(errors="replace"))
    except BadRegexError as error:
        raise PatternError(f"{pattern!r} is not a valid RE2 regex ({error})") from None
