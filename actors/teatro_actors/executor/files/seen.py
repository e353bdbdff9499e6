"""What the model has seen of each file, by content hash, so that a mere touch is no change."""

import hashlib
from typing import Literal

from msgspec import Struct

from teatro_actors.executor.workspace import Workspace

MAX_PARTS = 200  # for each file


class _Part(Struct, frozen=True):
    """Lines that the model knows for as long as its history holds all of `calls`."""

    lines: range
    calls: frozenset[str]


class _Sight(Struct, frozen=True):
    digest: bytes
    total: int
    parts: tuple[_Part, ...]


class _Files(dict[str, _Sight]):
    """Holds what a session has seen of each file, by real path."""


class Seen:
    """Tells one call which content the model has seen and still has in its history."""

    def __init__(self, workspace: Workspace) -> None:
        self._files = workspace.state(_Files)
        self._call, self._visible_calls = frozenset([workspace.call_key]), workspace.visible_calls

    def shown(self, path: str, data: bytes, runs: list[range], total: int) -> None:
        """Records that `runs` of the file's `total` lines were shown whole. Reads of the same content add up."""
        digest, sight = _digest(data), self._files.get(path)
        earlier = sight.parts[-MAX_PARTS:] if sight and sight.digest == digest else ()
        self._files[path] = _Sight(digest, total, (*earlier, *(_Part(run, self._call) for run in runs)))

    def written(self, path: str, before: bytes | None, after: bytes | None, is_whole: bool) -> None:
        """Follows the model's own change. It knows the result in full if it wrote all of it, or knew all before."""
        if after is None:
            self._files.pop(path, None)
            return
        total = after.count(b"\n") + (not after.endswith(b"\n"))
        calls: frozenset[str] | None = None
        if is_whole or before is None:
            calls = self._call
        elif self.state(path, before) == "whole":
            calls = self._call | _calls_covering(self._visible(self._files[path]))
        parts = _Part(range(0), self._call) if calls is None else _Part(range(1, total + 1), calls)
        self._files[path] = _Sight(_digest(after), total, (parts,))

    def moved(self, path: str, target: str) -> None:
        if sight := self._files.pop(path, None):
            self._files[target] = sight

    def state(self, path: str, data: bytes) -> Literal["unread", "changed", "forgotten", "part", "whole"]:
        sight = self._files.get(path)
        if sight is None:
            return "unread"
        if sight.digest != _digest(data):
            return "changed"
        if _first_gap(self._visible(sight)) > sight.total:
            return "whole"
        return "forgotten" if _first_gap(list(sight.parts)) > sight.total else "part"

    def _visible(self, sight: _Sight) -> list[_Part]:
        return [part for part in sight.parts if self._visible_calls is None or part.calls <= self._visible_calls]


def _first_gap(parts: list[_Part]) -> int:
    line = 1
    for part in sorted(parts, key=lambda part: part.lines.start):
        if part.lines.start <= line:
            line = max(line, part.lines.stop)
    return line


def _calls_covering(parts: list[_Part]) -> frozenset[str]:
    """The calls behind the newest parts that cover as much as all do. The history drops older ones first."""
    end = _first_gap(parts)
    start = next((start for start in reversed(range(len(parts))) if _first_gap(parts[start:]) == end), 0)
    return frozenset(call for part in parts[start:] for call in part.calls)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
