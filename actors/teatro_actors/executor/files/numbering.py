"""The line numbers that the model was shown, so that an edit can name lines and never hits the wrong ones.

Within one reply, numbers are those that the model saw before it. In a later reply, the number of a line that its own
edit moved could be the old one or one that it worked out, so it names nothing until the line is shown again.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.executor.workspace import Workspace

MAX_RUNS = 1000  # for each file


class Splice(NamedTuple):
    """An edit changed `lines`, which are none for an insertion, and the file grew by `growth` lines."""

    lines: range
    growth: int
    is_in_place: bool = False  # One line became one line.


class _Run(Struct, frozen=True):
    """Lines that `call` showed, and that now lie `shift` lines further down.

    The numbers do not hold in the reply `fresh_in`, which was written before their content was known.
    """

    numbers: range
    call: str | None
    fresh_in: str
    shift: int = 0
    moved_in: str = ""


class _Files(dict[str, tuple[bytes, list[_Run]]]):
    """Session state: by real path, the hash of the content and what was shown of it."""


class Numbering:
    """A session's record, as it stands for one call."""

    def __init__(self, workspace: Workspace) -> None:
        self._files = workspace.state(_Files)
        self._call, self._visible_calls = workspace.call_key, workspace.visible_calls
        self._reply = self._call.partition(":")[0]

    def shown(self, path: str, data: bytes, runs: Sequence[range], in_error: bool = False) -> None:
        """Records numbered lines of `data`. The history does not list failed calls, so theirs always count."""
        digest = _digest(data)
        new = [_Run(run, None if in_error else self._call, self._reply) for run in runs if run]
        self._files[path] = digest, [*self._runs(path, digest), *new][-MAX_RUNS:]

    def as_of(self, path: str, data: bytes) -> "KnownLines":
        return KnownLines([run for run in self._runs(path, _digest(data)) if self._holds(run)])

    def edited(self, path: str, before: bytes, after: bytes, splices: Sequence[Splice]) -> None:
        """Follows the model's own edit. After any other change, the hash no longer fits and all numbers are void."""
        runs = [run for run in self._runs(path, _digest(before)) if not self._is_outdated(run)]
        pieces = [piece for run in runs for piece in self._pieces(run, splices)]
        self._files[path] = _digest(after), pieces[-MAX_RUNS:]

    def _runs(self, path: str, digest: bytes) -> list[_Run]:
        known, runs = self._files.get(path, (b"", []))
        return runs if known == digest else []

    def _is_outdated(self, run: _Run) -> bool:
        """A program's direct calls have no history, and each of them is a reply of its own."""
        return run.shift != 0 and (run.moved_in != self._reply or self._visible_calls is None)

    def _holds(self, run: _Run) -> bool:
        if self._is_outdated(run):
            return False
        if self._visible_calls is None:
            return True
        return run.fresh_in != self._reply and (run.call is None or run.call in self._visible_calls)

    def _pieces(self, run: _Run, splices: Sequence[Splice]) -> Iterator[_Run]:
        """Yields what the splices leave of a run."""
        start, stop, shift = run.numbers.start, run.numbers.stop, run.shift
        for lines, growth, is_in_place in splices:
            first, end = lines.start - run.shift, lines.stop - run.shift
            if first >= stop:
                break
            if start < first:
                yield replace(run, numbers=range(start, first), shift=shift, moved_in=self._reply)
            if is_in_place and first >= start:
                yield replace(run, numbers=range(first, end), shift=shift, moved_in=self._reply, fresh_in=self._reply)
            start, shift = max(start, end), shift + growth
        if start < stop:
            yield replace(run, numbers=range(start, stop), shift=shift, moved_in=self._reply)


class KnownLines:
    """The numbers that a call may use for one file."""

    def __init__(self, runs: list[_Run]) -> None:
        self._runs = sorted(runs, key=lambda run: run.numbers.start)

    def locate(self, numbers: range) -> range | None:
        """Returns where the lines are now, if all of them were shown and they still lie together."""
        covered, shifts = numbers.start, set()
        for run in self._runs:
            if run.numbers.start <= covered < min(run.numbers.stop, numbers.stop):
                covered = run.numbers.stop
                shifts.add(run.shift)
        if covered < numbers.stop or len(shifts) != 1:
            return None
        (shift,) = shifts
        return range(numbers.start + shift, numbers.stop + shift)

    def reaches(self, line: int) -> bool:
        """Whether the model knows a number for this line or a later one."""
        return any(run.numbers.stop + run.shift > line for run in self._runs)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
