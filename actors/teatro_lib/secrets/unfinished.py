"""Finds what may turn out to be a secret, in the output of a command that has more to print."""

import re
from collections.abc import Iterable

from teatro_core.messages.tools import MARGIN
from teatro_lib.secrets import heuristics
from teatro_lib.secrets.detect import detect
from teatro_lib.secrets.finding import Finding

_CLOSERS = b"]]></"  # These end a list, and an XML element, whose values a detector knows only by then.
_LONG_WORD = rb"[A-Za-z0-9+][A-Za-z0-9+/_-]{19,}={0,2}"


def suspects(data: bytes, start: int, end: int, multi_line: Iterable[bytes]) -> list[Finding]:
    """Searches for those that touch `data[start:end]`. `multi_line` are the known secrets that hold a line break."""
    found = _generated_words(data, start, end)
    whole_lines = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    if end + MARGIN > len(data):  # Otherwise the margin holds the rest of any secret.
        low = max(0, whole_lines - MARGIN)
        tail = data[low:whole_lines]
        spans = [(each.start, min(each.end, len(tail))) for each in detect(tail + _CLOSERS)]
        spans += [(at, len(tail) - 1) for value in multi_line if (at := _beginning_of(value, tail)) >= 0]
        found += [Finding(low + left, low + right, tail[left:right], False) for left, right in spans]
    return found


def _generated_words(data: bytes, start: int, end: int) -> list[Finding]:
    """A later line, or a variable that the command exports, may give one of these away as a secret."""
    words = re.compile(_LONG_WORD).finditer(data, data.rfind(b"\n", 0, start) + 1)
    shown = (word for word in words if word.end() > start and word.start() < end)
    return [
        Finding(*word.span(), word[0], False) for word in shown if heuristics.is_secret_in_environment(b"", word[0])
    ]


def _beginning_of(value: bytes, data: bytes) -> int:
    """Returns the offset from which `data` ends with the first lines of `value`, or -1."""
    first_line, at = value.splitlines(keepends=True)[0], max(0, len(data) - len(value))
    while (at := data.find(first_line, at)) >= 0 and not value.startswith(data[at:]):
        at += 1
    return at
