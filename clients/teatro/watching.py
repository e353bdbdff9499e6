"""Waits for changes to a project's files, and tells the user's from those that a task made."""

import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import watchfiles

from teatro_core.errors import TeatroError
from teatro_core.git.program import Git
from teatro_core.messages import events as e
from teatro_core.project import is_within

QUIET_MS = 200
LONGEST_BURST_MS = 5_000
COARSE_CLOCK = 0.01  # a file's time can lag the real one by a tick

Author = Literal["user", "task", "unknown"]


class _Span(NamedTuple):
    """A call that could change files. A file tool names its `paths`, and a command could change any."""

    began: float
    ended: float
    paths: tuple[str, ...]
    command: str


class Authorship:
    """No watcher says who changed a file, so that is told from when it changed, and from which call ran then."""

    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._open: dict[str, e.ToolStarted] = {}

    def note(self, event: e.Event) -> None:
        if isinstance(event, e.TaskStarted):
            self._spans = self._spans[-1000:]
        elif isinstance(event, e.ToolStarted) and self._can_write(event):
            self._open[event.call_id] = event
        elif isinstance(event, e.ToolResult) and (call := self._open.pop(event.call_id, None)):
            paths = call.intent.writes if call.intent else ()
            self._spans.append(_Span(call.ts - COARSE_CLOCK, event.ts, paths, call.summary))

    def of(self, path: str) -> Author:
        when = _changed_at(path)
        during = [span for span in self._spans if span.began <= when <= span.ended]
        if not os.path.lexists(path):  # its folder's time is that of the last change in it, whichever that was
            during += [span for span in self._spans if span.began <= when and self._names(span, path)]
        if any(self._names(span, path) for span in during):
            return "task"
        return "unknown" if any(not span.paths for span in during) else "user"

    def _names(self, span: _Span, path: str) -> bool:
        if span.paths:
            return any(is_within(path, each) for each in span.paths)
        return os.path.basename(path) in span.command

    def _can_write(self, call: e.ToolStarted) -> bool:
        if call.changes_nothing:
            return False
        return call.effect not in ("none", "read") or call.tool_name.startswith("subagent_")


def _changed_at(path: str) -> float:
    while True:
        try:
            return os.lstat(path).st_ctime
        except OSError:
            path = os.path.dirname(path)


def matches(name: str, pattern: str) -> bool:
    """`name` is relative. A pattern with no slash matches at any depth, and a folder's matches all that it holds."""
    pattern = pattern.removeprefix("./").rstrip("/")
    if pattern in ("", "."):
        return True
    forms = {pattern, pattern.replace("**/", "")} | (set() if "/" in pattern else {"*/" + pattern})
    return any(fnmatchcase(name, form) or fnmatchcase(name, form + "/*") for form in forms)


class Watcher:
    def __init__(self, folder: str, project: str, home: str, pattern: str, environment: Mapping[str, str]) -> None:
        self._folder, self._home = folder, os.path.realpath(home)
        self._pattern = pattern.removeprefix(folder + "/")
        self._git = Git(project, environment) if os.path.exists(os.path.join(project, ".git")) else None
        self._is_no_litter = watchfiles.DefaultFilter()

    def batches(self) -> Iterator[set[str]]:
        """The real paths of changed files. The first batch comes once the watch is set, and any may be empty.

        What changes while the caller is busy is kept for the next batch.
        """
        for changes in self._changes():
            added = {path for change, path in changes if change == watchfiles.Change.added}
            paths = {path for _, path in changes if path not in added and not os.path.isdir(path)}
            for path in filter(self._is_of_project, added):
                paths.update(_files_at(path))
            yield self._not_ignored({path for path in paths if self._is_wanted(path)})

    def _changes(self) -> Iterator[set[tuple[watchfiles.Change, str]]]:
        try:
            yield from watchfiles.watch(
                self._folder,
                watch_filter=None,
                step=QUIET_MS,
                debounce=LONGEST_BURST_MS,
                rust_timeout=2 * QUIET_MS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
        except (OSError, RuntimeError) as error:
            raise TeatroError(f"Cannot watch {self._folder}: {error}. Choose a smaller folder with -C.") from None

    def _is_of_project(self, path: str) -> bool:
        name = os.path.relpath(path, self._folder)
        return self._is_no_litter(watchfiles.Change.modified, name) and not is_within(path, self._home)

    def _is_wanted(self, path: str) -> bool:
        return self._is_of_project(path) and matches(os.path.relpath(path, self._folder), self._pattern)

    def _not_ignored(self, paths: set[str]) -> set[str]:
        if not (self._git and paths):
            return paths
        feed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        # With the index, git gives up at the first path that lies in a submodule.
        ignored = self._git.attempt("check-ignore", "--no-index", "--stdin", "-z", feed=feed).output
        return paths.difference(os.fsdecode(ignored).split("\0"))


def _files_at(path: str) -> list[str]:
    """A new folder can fill before it is watched. A file that came and went, as an editor's do, is no change."""
    if os.path.isdir(path) and not os.path.islink(path):
        return [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    return [path] if os.path.lexists(path) else []
