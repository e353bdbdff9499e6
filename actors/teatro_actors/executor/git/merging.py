"""Brings a checkout's changes into the project, which may have changed meanwhile."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from teatro_actors.executor.files.changes import Plan
from teatro_actors.executor.files.paths import is_left_out
from teatro_actors.executor.files.store import Change, Move, Remove, Store, Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.git.checkout import Checkout, Named
from teatro_actors.executor.git.ignored import listed
from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_lib.git.program import Finished

PLAIN, EXECUTABLE, LINK, OTHER = "100644", "100755", "120000", "other"


class Version(NamedTuple):
    mode: str
    content: bytes


class ConflictError(Exception):
    pass


class Merger:
    """Plans a merge into the project, one path at a time. `git` runs git, and `scratch` is a folder to work in."""

    def __init__(self, workspace: Workspace, git: Callable[..., Finished], scratch: str) -> None:
        self.changes: list[Change] = []
        self.merged: list[str] = []
        self._workspace, self._store, self._git, self._scratch = workspace, store_of(workspace), git, scratch
        self._removed: set[str] = set()

    def add(self, name: str, base: Version | None, theirs: Version | None, copy: str) -> None:
        """Give removals first, so that a file or a folder goes before the other kind takes its name.

        `copy` is a file with the mode of `theirs`, or that link. Raises `ConflictError`.
        """
        project = self._workspace.options.project
        path = os.path.join(project, name)
        if name.endswith("/") or is_left_out(path, self._workspace):  # a repository of its own, or a secret path
            raise ConflictError
        if theirs and _is_blocked(path, project, self._store, self._removed):
            raise ConflictError
        ours = _version(path, self._store)
        if theirs and not base and self._store.kind(path) == "folder":
            self.changes += self._clearing(path)
            ours = None
        result = _combine(base, ours, theirs, self._git, self._scratch)
        if result != ours:
            self.merged.append(name)
            self._removed |= {path} if result is None else set()
            self.changes += _changes(path, copy, ours, result)

    def _clearing(self, folder: str) -> list[Change]:
        """Removes a folder that this merge empties. Python's cache is no reason to keep it."""
        changes: list[Change] = []
        for path in (os.path.join(folder, name) for name in self._store.names(folder)):
            kind = self._store.kind(path)
            if kind == "folder":
                changes += self._clearing(path)
            elif kind == "file" and os.path.basename(folder) == "__pycache__" and path not in self._removed:
                changes.append(Write(path, self._store.read(path), None))
            elif path not in self._removed:
                raise ConflictError
        return [*changes, Remove(folder)]


async def merge_and_remove(merge: Tool[Any], arguments: Named, workspace: Workspace) -> Output:
    output = await merge.run(arguments, workspace)
    if workspace.staged:  # Staged changes may still be turned down.
        return output
    checkout = Checkout(arguments.name, workspace)
    for sentence in await asyncio.to_thread(checkout.left_behind):
        workspace.warn(sentence)
        output = replace(output, text=output.text + text("\n", sentence))
    await asyncio.to_thread(checkout.remove)
    return output


def targets(arguments: Named, workspace: Workspace) -> list[str]:
    checkout = Checkout(arguments.name, workspace)
    return [os.path.join(checkout.project, name.rstrip("/")) for name in checkout.changed()]


def plan(arguments: Named, workspace: Workspace) -> Plan:
    checkout = Checkout(arguments.name, workspace)
    names = checkout.changed()
    rows = (row.partition("\t") for row in checkout.baseline.names("ls-files", "-z", "--stage"))
    index = {name: facts.split() for facts, _, name in rows}
    merger, conflicts = Merger(workspace, checkout.baseline.attempt, checkout.folder), []
    versions = {name: _version_in(checkout, name) for name in names}
    for name, theirs in sorted(versions.items(), key=lambda item: item[1] is not None):
        copy, known = os.path.join(checkout.tree, name), index.get(name)
        base = Version(known[0], checkout.baseline.run("cat-file", "blob", known[1])) if known else None
        try:
            merger.add(name, base, theirs, copy)
        except ConflictError:
            conflicts.append(name)
    changes, merged = merger.changes, sorted(merger.merged)
    if conflicts:
        raise ToolError(
            f"Nothing was merged, because these conflict with the project as it is now: {listed(conflicts)}. "
            f"The checkout is kept at {checkout.tree}."
        )
    return Plan(changes, f"Merged into the project: {listed(merged)}." if merged else "The checkout changed nothing.")


def _version_in(checkout: Checkout, name: str) -> Version | None:
    version = _version(os.path.join(checkout.tree, name), Store())
    is_now_a_folder = version and version.mode == OTHER and not name.endswith("/")
    return None if is_now_a_folder else version


def _version(path: str, store: Store) -> Version | None:
    parent = os.path.dirname(path)
    kind = store.kind(path) if os.path.realpath(parent) == parent else "missing"
    if kind == "file":
        return Version(EXECUTABLE if os.access(path, os.X_OK) else PLAIN, store.read(path) or b"")
    if kind == "link":
        return Version(LINK, os.fsencode(os.readlink(path)))
    return None if kind == "missing" else Version(OTHER, b"")


def _is_blocked(path: str, project: str, store: Store, removed: set[str]) -> bool:
    """Whether a link or a file stands where the path needs a folder."""
    while (path := os.path.dirname(path)) != project:
        if path not in removed and store.kind(path) not in ("folder", "missing"):
            return True
    return False


def _combine(
    base: Version | None, ours: Version | None, theirs: Version | None, git: Callable[..., Finished], scratch: str
) -> Version | None:
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if not (base and ours and theirs) or not {base.mode, ours.mode, theirs.mode} <= {PLAIN, EXECUTABLE}:
        raise ConflictError
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [f"{folder}/{side}" for side in ("ours", "base", "theirs")]
        for path, version in zip(files, (ours, base, theirs), strict=True):
            with open(path, "wb") as file:
                file.write(version.content)
        ended = git("merge-file", "--stdout", *files)
    if ended.status:
        raise ConflictError
    return Version(theirs.mode if ours.mode == base.mode else ours.mode, ended.output)


def _changes(path: str, copy: str, old: Version | None, new: Version | None) -> list[Change]:
    if old and new and old.mode == new.mode != LINK:
        return [Write(path, old.content, new.content)]
    changes: list[Change] = []
    if old:
        changes.append(Remove(path) if old.mode == LINK else Write(path, old.content, None, keep=new is None))
    if new:
        changes.append(Move(copy, path) if new.mode == LINK else Write(path, None, new.content, like=copy))
    return changes
