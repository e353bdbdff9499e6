"""Turns lines as the model wrote them into lines as the file has them: endings, indentation and foreign bytes."""

import re
from collections.abc import Callable

from teatro_actors.executor.files.diff import changed_blocks
from teatro_actors.executor.files.encoding import not_utf8

UNREADABLE = "\ufffd"
_FOREIGN = "[\udc80-\udcff]"
_WORD = "[\\w\udc80-\udcff\ufffd]+"


def as_seen(text: str) -> str:
    """Text as the model sees and sends it."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() else re.sub(_FOREIGN, UNREADABLE, text)


def ending_near(text: str, position: int) -> str:
    """The ending of the line at `position`, or else of the one before it."""
    feed = text.find("\n", position)
    if feed < 0:
        feed = text.rfind("\n")
    return "\r\n" if feed > 0 and text[feed - 1] == "\r" else "\n"


def with_ending(line: str, ending: str) -> str:
    """Replaces a line's ending, if it has one."""
    return line[:-1].removesuffix("\r") + ending if line.endswith("\n") else line


class Rewriter:
    """Rewrites parts of one file's text."""

    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self._foreign = not text.isascii() and bool(re.search(_FOREIGN, text))

    def lines(self, actual: list[str], old: list[str], new: list[str], ending: str) -> list[str]:
        """`new`, in the file's style. `actual` are the file's lines that `old` matched; those that stay are reused."""
        indent = indenter(actual, old, new)
        words = self._words(actual)
        result, at = [], 0
        for start, stop, new_start, new_stop in changed_blocks(old, new):
            result += actual[at:start]
            for offset, line in enumerate(new[new_start:new_stop]):
                twin = actual[start + offset] if start + offset < stop else ""
                local = ending_near(twin, 0) if twin.endswith("\n") else ending
                result.append(self._with_foreign_bytes(indent(line), words).replace("\n", local))
            at = stop
        return result + actual[at:]

    def _words(self, actual: list[str]) -> dict[str, set[str]]:
        words: dict[str, set[str]] = {}
        if self._foreign:
            for word in re.findall(_WORD, "".join(actual)):
                words.setdefault(as_seen(word), set()).add(word)
        return words

    def _with_foreign_bytes(self, line: str, words: dict[str, set[str]]) -> str:
        if not self._foreign or line.isascii():
            return line

        def restore(match: re.Match[str]) -> str:
            if UNREADABLE not in match[0]:
                return match[0]
            if len(originals := words.get(match[0], set())) != 1:
                raise not_utf8(self._path, f"{UNREADABLE} stands for a byte that cannot be worked out here")
            return next(iter(originals))

        return re.sub(_WORD, restore, line)


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indenter(actual: list[str], old: list[str], new: list[str]) -> Callable[[str], str]:
    """Maps the model's indentation to the file's, as the matched lines show it."""
    known: dict[str, str] = {}
    for sent, line in zip(old, actual, strict=True):
        if sent.strip():
            known.setdefault(indentation(sent), indentation(line))
    if all(sent == had for sent, had in known.items()):
        return lambda line: line
    sent_unit = next((indentation(line)[0] for line in old + new if line.strip() and indentation(line)), " ")
    unit = max(known.values(), key=len)[:1] or sent_unit
    low, high = min(known, key=len), max(known, key=len)
    if len(high) > len(low):
        scale = (len(known[high]) - len(known[low])) / (len(high) - len(low))
    elif unit == sent_unit:
        scale = 1
    elif high and known[high]:
        scale = len(known[high]) / len(high)
    else:
        scale = 1 / 4 if unit == "\t" else 4

    def indent(line: str) -> str:
        if not line.strip():
            return line
        sent = indentation(line)
        nearest = min(known, key=lambda other: abs(len(other) - len(sent)))
        width = len(known[nearest]) + round((len(sent) - len(nearest)) * scale)
        return known.get(sent, unit * width) + line[len(sent) :]

    return indent
