"""Finds the text that an edit names. Only line endings and the whitespace around lines may differ."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from teatro_actors.executor.files.encoding import check_span, size_of, split_lines
from teatro_actors.executor.files.rewrite import Rewriter, as_seen, ending_near, indentation, indenter
from teatro_actors.executor.tool import ToolError, clip, text
from teatro_core.messages.tools import Text

NEAREST_LINES = 30
NEAREST_BYTES = 4000


class MatchError(Exception):
    """Text was found never, or more than once. `wanted` is given if it was never."""

    def __init__(self, reason: str, wanted: list[str] | None = None) -> None:
        super().__init__(reason)
        self.wanted = wanted

    def explained(self, path: str, content: bytes, preface: str) -> ToolError:
        """The error for the model, with the lines of `content` that come nearest to what was wanted."""
        nearest = _nearest(path, content, self.wanted) if self.wanted else ()
        return ToolError(f"{preface} {self} Nothing was changed.", *nearest)


class Replacement(NamedTuple):
    """`text` is to take the place of `content[start:end]`."""

    start: int
    end: int
    text: str


def find_replacements(
    path: str, content: str, find: str, replacement: str, every: bool, rewriter: Rewriter
) -> tuple[list[Replacement], bool]:
    """Returns the changes in order, and whether they matched exactly."""
    find, replacement = as_seen(find), as_seen(replacement)
    view = as_seen(content)
    old, new = split_lines(find), split_lines(replacement)
    spans = [(start, start + len(find)) for start in _occurrences(view, find, overlapping=not every)]
    exact = bool(spans)
    if not exact:
        spans = _loose_spans(view, old)
    if not spans and len(old) > 1 and "\r" in view and "\n" not in view:
        raise MatchError("The file ends its lines with a bare carriage return: write those as \\r.")
    if not spans:
        raise MatchError("Its `find` text is not in the file.", old)
    if len(spans) > 1 and not (every and exact):
        places = ", ".join(str(view.count("\n", 0, start) + 1) for start, _ in spans[:10])
        remedy = "Quote more context, or set all" if exact else "Only whitespace differs; quote one of them exactly"
        raise MatchError(f"Its `find` text fits {len(spans)} places, starting at lines {places}. {remedy}.")
    if not exact:
        check_structure(split_lines(view[spans[0][0] : spans[0][1]] + "\n")[: len(old)], old, new)
    returns = [match.start() - index for index, match in enumerate(re.finditer("\r\n", content))]
    replacements = []
    feed, ending = -1, "\n"
    rewritten: dict[tuple[str, str], str] = {}
    for span in spans:
        start, end = (position + bisect_left(returns, position) for position in span)
        check_span(path, content, start, end)
        if start > feed:  # once a line, as a line may be very long and hold many matches
            ending, feed = ending_near(content, start), content.find("\n", start) % (len(content) + 1)
        key = content[start:end], ending
        if key not in rewritten:
            actual = split_lines(key[0])
            actual += [""] * (len(old) - len(actual))
            rewritten[key] = "".join(rewriter.lines(actual, old, new, ending))
        replacements.append(Replacement(start, end, rewritten[key]))
    return replacements, exact


def check_structure(actual: list[str], old: list[str], new: list[str]) -> None:
    """Refuses a loose match unless lines that were sent level with each other, or deeper, are so in the file too."""
    indent = indenter(actual, old, new)
    pairs = [*zip(old, actual, strict=True), *((line, indent(line)) for line in new)]
    depths = sorted({(_depth(sent), _depth(line)) for sent, line in pairs if sent.strip()})
    if any(low[0] == high[0] or low[1] >= high[1] for low, high in pairwise(depths)):
        raise MatchError(
            "Its lines are nested differently in the file, so a line would move into or out of a block. "
            "Quote them with the file's own indentation.",
            old,
        )


def _depth(line: str) -> int:
    return len(indentation(line).expandtabs())


def find_lines(lines: list[str], wanted: list[str], loosely: bool) -> list[int]:
    """Each index at which `wanted` starts in `lines`. Both are as the model sees them."""

    def joined(some: list[str]) -> str:
        return "\n" + "".join((line.strip(" \t\n") if loosely else line.rstrip("\n")) + "\n" for line in some)

    content, indexes, index, at = joined(lines), [], 0, 0
    for start in _occurrences(content, joined(wanted), overlapping=True):
        index += content.count("\n", at, start)
        indexes.append(index)
        at = start
    return indexes


def _occurrences(content: str, find: str, overlapping: bool) -> Iterator[int]:
    start = content.find(find)
    while start >= 0:
        yield start
        start = content.find(find, start + (1 if overlapping else len(find)))


def _loose_spans(view: str, old: list[str]) -> list[tuple[int, int]]:
    if not "".join(old).strip():
        return []
    lines = split_lines(view)
    starts = [0, *accumulate(map(len, lines))]
    spans = []
    for index in find_lines(lines, old, loosely=True):
        stop = index + len(old)
        keeps_ending = lines[stop - 1].endswith("\n") and not old[-1].endswith("\n")
        spans.append((starts[index], starts[stop] - keeps_ending))
    return spans


def _nearest(path: str, content: bytes, wanted: list[str]) -> Text:
    """Finds similar lines for an error message. Similarity never decides what is changed."""
    lines = split_lines(content)
    places: dict[bytes, int] = {}
    for offset, line in enumerate(wanted):
        for word in re.findall(rb"\w+", line.encode(errors="replace")):
            places.setdefault(word, offset)
    holders: dict[bytes, list[int]] = {}
    for index, raw in enumerate(lines):
        for word in places.keys() & re.findall(rb"\w+", raw):
            holders.setdefault(word, []).append(index)
    votes: dict[int, float] = {}
    for word, indexes in sorted(holders.items()):
        for index in indexes:  # a rare word says more about the place
            votes[index - places[word]] = votes.get(index - places[word], 0) + 1 / len(indexes)
    if not votes:
        return text(" Read the file again.")
    first = max(0, max(votes, key=votes.__getitem__) - 2)
    start = size_of(lines[:first])
    size = min(NEAREST_BYTES, size_of(lines[first : first + min(len(wanted) + 4, NEAREST_LINES)]))
    return text(" The nearest lines are:\n", clip(content, start, start + size, path, first + 1, 500))
