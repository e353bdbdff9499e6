"""Finds a project's paths from a few of their letters."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

MAX_FOUND = 50
SLICE_PATHS = 2_000  # These take a millisecond or two.


class PathIndex(NamedTuple):
    """Files and their folders, the shortest first. A folder ends in a slash."""

    paths: list[str]
    lowered: list[str]

    @classmethod
    def of(cls, files: Iterable[str]) -> "PathIndex":
        paths = dict.fromkeys(files)
        for folder in dict.fromkeys(path.rpartition("/")[0] for path in list(paths)):
            while folder and f"{folder}/" not in paths:
                paths[f"{folder}/"] = None
                folder = os.path.dirname(folder)
        ordered = sorted(paths, key=len)
        return cls(ordered, [path.lower() for path in ordered])


class PathSearch:
    """Looks through a slice at a time, so that keys need not wait. A path matches if it has the letters in order."""

    def __init__(self, index: PathIndex, query: str) -> None:
        self._index, self._query = index, query.lower()
        self._has_letters = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, self._query))).match
        self._by_rank: list[list[str]] = [[], [], [], [], []]
        self._next = 0 if query else len(index.paths)

    @property
    def is_done(self) -> bool:
        return self._next >= len(self._index.paths) or len(self._by_rank[0]) >= MAX_FOUND

    @property
    def found(self) -> list[str]:
        """Lists the best so far: whole text before scattered letters, and in the name before in the path."""
        return [path for paths in self._by_rank for path in paths][:MAX_FOUND]

    def advance(self) -> None:
        start, query = self._next, self._query
        self._next += SLICE_PATHS
        for number, path in enumerate(self._index.lowered[start : self._next], start):
            if not self._has_letters(path):
                continue
            name = path[path.rfind("/", 0, -1) + 1 :]
            if query in name:
                rank = 0 if name.startswith(query) else 1
            elif query in path:
                rank = 2
            else:
                rank = 3 if self._has_letters(name) else 4
            if len(self._by_rank[rank]) < MAX_FOUND:
                self._by_rank[rank].append(self._index.paths[number])
