"""One part of the overview."""

from typing import NamedTuple

from teatro_actors.executor.tool import text
from teatro_core.messages.tools import Text


class Quote(NamedTuple):
    """The `runs` of lines that a part shows, out of a file's `total`."""

    path: str
    data: bytes
    runs: list[range]
    total: int


class Part(NamedTuple):
    """A later task leaves a part out if the history has the same text under its `key`. A key is never redacted."""

    key: str
    text: Text
    quote: Quote | None = None


def note(key: str, words: str) -> Part:
    return Part(key, text(words))


def listed(names: list[str], most: int, separator: str = " ") -> str:
    more = [f"(and {len(names) - most} more)"] if len(names) > most else []
    return separator.join(names[:most] + more)
