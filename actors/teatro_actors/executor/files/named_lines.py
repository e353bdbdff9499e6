"""Turns the line numbers of one call's edits into places in the file, or refuses them."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from teatro_actors.executor.files.encoding import readable, split_lines
from teatro_actors.executor.files.matching import MatchError
from teatro_actors.executor.files.numbering import Numbering, Splice
from teatro_actors.executor.tool import ToolError, clip
from teatro_core.messages.tools import MARGIN, Excerpt
from teatro_lib.secrets.file_names import is_dotenv

SHOWN_AROUND = 8  # lines on each side of those that a refusal names
SHOWN_BYTES = 12_000
_QUOTED_VALUE = rb"""=[ \t]*(?:"(?:[^"\\]|\\.)*+"|'[^']*')"""


class NamedLines:
    def __init__(self, path: str, data: bytes, numbering: Numbering) -> None:
        self._path, self._data, self._numbering = path, data, numbering
        self._content = readable(data)
        self._known = numbering.as_of(path, data)
        self.cuts: set[int] = set()  # The redactor checks these for the secrets that only it knows.

    @cached_property
    def _starts(self) -> list[int]:
        """Holds the offset of each line, and last that of the file's end."""
        return [0, *accumulate(map(len, split_lines(self._content)))]

    @property
    def lacks_such_lines(self) -> bool:
        """Whether no line of the file itself starts as a numbered one does."""
        return not re.search(rb"(?m)^\d+\|", self._content)

    def require_known(self, places: Iterable[str]) -> None:
        """The refusal shows the lines as they are now, so that the next call can name them without a read."""
        unknown = [numbers for numbers in map(_parse, places) if numbers.stop > 1 and not self._known.locate(numbers)]
        if not unknown:
            return
        names = ", ".join(_label(numbers) for numbers in unknown[:10])
        raise ToolError(
            f"Nothing was changed: line {names} may not be what you mean. Numbers hold once read_file or grep has "
            f"shown them, until lines move or the file changes otherwise. It now has {len(self._starts) - 1} lines.\n",
            *self._show(unknown),
        )

    def replaced(self, place: str) -> range:
        lines = self._known.locate(_parse(place))
        if lines is None:
            raise MatchError("Lines are numbered from 1.")
        self._require_cut(lines.start - 1)
        self._require_cut(lines.stop - 1)
        return lines

    def gap(self, place: str, is_after: bool) -> int:
        """Returns the number of the line after which to insert, which is 0 for the top."""
        lines = self._known.locate(_parse(place))
        if lines is None:
            return 0
        number = lines.start if is_after else lines.start - 1
        self._require_cut(number)
        return number

    def warning(self, splices: Sequence[Splice]) -> str:
        """Tells the model which of its numbers an edit voids, so that it wastes no call on them."""
        growth = 0
        for splice, following in zip(splices, [*splices[1:], None], strict=True):
            growth += splice.growth
            is_last_of_run = following is None or following.lines.start > splice.lines.stop
            if growth and is_last_of_run and self._known.reaches(splice.lines.stop):
                return f" Old line {splice.lines.stop} and those below have moved: use find there, or read them again."
        return ""

    def _require_cut(self, after_line: int) -> None:
        """A secret of several lines shows as one, and the number of that line names only a part of it."""
        at = self._starts[after_line]
        self.cuts.add(at)
        start = max(0, at - MARGIN)
        around = self._content[start : at + MARGIN]
        spans = [value.span() for value in re.finditer(_QUOTED_VALUE, around)] if is_dotenv(self._path) else []
        if b"PRIVATE KEY" in around:
            from teatro_lib.secrets.detect import detect

            spans += [(found.start, found.end) for found in detect(around)]
        if any(low < at - start < high for low, high in spans):
            raise MatchError("It would cut through a secret of several lines. Use find for it.")

    def _show(self, wanted: list[range]) -> list[Excerpt]:
        starts, runs, budget, done = self._starts, [], SHOWN_BYTES, 1
        for numbers in sorted(wanted, key=lambda numbers: numbers.start):
            first = stop = max(done, min(numbers.start, len(starts)) - SHOWN_AROUND)
            while stop < min(numbers.stop + SHOWN_AROUND, len(starts)) and starts[stop] - starts[stop - 1] <= budget:
                budget -= starts[stop] - starts[stop - 1]
                stop += 1
            runs.append(range(first, stop))
            done = stop
        self._numbering.shown(self._path, self._data, runs, in_error=True)
        return [
            clip(self._content, starts[run.start - 1], starts[run.stop - 1], self._path, run.start)
            for run in runs
            if run
        ]


def _parse(place: str) -> range:
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", place)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise ToolError('Nothing was changed. Give `lines` as "12", or as "12-15" with both ends included.')
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _label(numbers: range) -> str:
    return str(numbers.start) if len(numbers) == 1 else f"{numbers.start}-{numbers[-1]}"
