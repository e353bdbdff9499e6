"""Brings a checkout's changes into the project, which may have changed meanwhile."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from teatro_actors.executor.copies import links
from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.paths import is_left_out
from teatro_actors.executor.files.store import MAX_FILE_SIZE, Change, Move, Remove, Store, Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.git import unmerged
from teatro_actors.executor.git.checkout import Checkout, Named
from teatro_actors.executor.git.ignored import listed
from teatro_actors.executor.tool import Preview, Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_lib.git.program import Finished

PLAIN, EXECUTABLE, LINK, OTHER = "100644", "100755", "120000", "other"
MIXED = b"mixed"
MAX_CONFLICT_STATUS = 127
# Markers are only ever written in a worktree, where the task's side is "ours".
MARKER_LABELS = ("this task's version", "the version that both began with", "the project's version")


class Version(NamedTuple):
    mode: str
    content: bytes


class ConflictError(Exception):
    """`marked` holds both sides between conflict markers, if they are text."""

    def __init__(self, marked: Version | None = None) -> None:
        self.marked = marked


class Merger:
    """Plans a merge into the project, one path at a time. `git` runs git, and `scratch` is a folder to work in.

    With `marks`, a conflict in text is written between markers, and its file is named in `marked`.
    """

    def __init__(self, workspace: Workspace, git: Callable[..., Finished], scratch: str, marks: bool = False) -> None:
        self.changes: list[Change] = []
        self.merged: list[str] = []
        self.marked: list[str] = []
        self.largest = MAX_FILE_SIZE  # A larger file in the project is not read.
        self._marks = marks
        self._workspace, self._store, self._git, self._scratch = workspace, store_of(workspace), git, scratch
        self._removed: set[str] = set()

    def add(
        self, name: str, base: Version | None, theirs: Version | None, copy: str, sparse: Version | None = None
    ) -> None:
        """Give removals first, so that a file or a folder goes before the other kind takes its name.

        `copy` is a file with the mode of `theirs`, or that link. `sparse` is what git has of a file that a sparse
        checkout leaves off the disk. Raises `ConflictError`.
        """
        project = self._workspace.options.project
        path = os.path.join(project, name)
        if name.endswith("/") or is_left_out(path, self._workspace):  # a repository of its own, or a secret path
            raise ConflictError
        if theirs and _is_blocked(path, project, self._store, self._removed):
            raise ConflictError
        ours = _version(path, self._store, self.largest)
        if theirs and not base and self._store.kind(path) == "folder":
            self.changes += self._clearing(path)
            ours = None
        try:
            result = _combine(base, ours or sparse, theirs, self._git, self._scratch)
        except ConflictError as conflict:
            if not (self._marks and conflict.marked):
                raise
            result = conflict.marked
            self.marked.append(name)
        if sparse and not result:  # Only a change to the index could delete it.
            raise ConflictError
        if result != (ours or sparse):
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


async def preview(arguments: Named, workspace: Workspace) -> Preview:
    merge = _merge_of(Checkout(arguments.name, workspace), arguments)
    assert merge.preview
    return await merge.preview(arguments, workspace)


async def merge_and_remove(arguments: Named, workspace: Workspace) -> Output:
    checkout = Checkout(arguments.name, workspace)
    output = await _merge_of(checkout, arguments).run(arguments, workspace)
    if workspace.staged:  # Staged changes may still be turned down.
        return output
    for sentence in await asyncio.to_thread(_left_behind, checkout, workspace):
        workspace.warn(sentence)
        output = replace(output, text=output.text + text("\n", sentence))
    await asyncio.to_thread(checkout.remove)
    return output


def _left_behind(checkout: Checkout, workspace: Workspace) -> list[str]:
    """Returns a sentence for each kind of work that a merge does not bring into the project."""
    label = os.path.basename(checkout.folder)
    told = unmerged.keep_ignored(workspace, checkout.tree, label, checkout.ready, checkout.ignored_output())
    told += unmerged.new_packages(workspace, checkout.tree, checkout.ready)
    if commits := checkout.commits():
        told.append(
            "The subagent's commits are dropped, and the files as it left them arrive uncommitted. "
            f"The commits were: {listed(commits)}."
        )
    return told


def _merge_of(checkout: Checkout, arguments: Any) -> Tool[Any]:
    """Serves one call, which then looks at all of the checkout's files only once."""
    changed = cache(checkout.changed)
    return writing_tool(
        "merge_checkout",
        type(arguments),
        lambda *_: [os.path.join(checkout.project, name.rstrip("/")) for name in changed()],
        lambda _, workspace: _plan(checkout, changed(), workspace),
    )


def _plan(checkout: Checkout, names: list[str], workspace: Workspace) -> Plan:
    rows = (row.partition("\t") for row in checkout.baseline.names("ls-files", "-z", "--stage"))
    index = {name: facts.split() for facts, _, name in rows}
    merger, conflicts = Merger(workspace, checkout.baseline.attempt, checkout.folder), []
    versions, places = {name: version_in(checkout.tree, name) for name in names}, (checkout.project, checkout.tree)
    for name, theirs in sorted(versions.items(), key=lambda item: item[1] is not None):
        known = index.get(name)
        base = Version(known[0], checkout.baseline.run("cat-file", "blob", known[1])) if known else None
        if base and base.mode == LINK:
            base = as_in_project(base, name, *places, original=version_in(checkout.project, name))
        theirs = as_in_project(theirs, name, *places, original=base)
        try:
            merger.add(name, base, theirs, file_like(theirs, os.path.join(checkout.tree, name), checkout.folder))
        except ConflictError:
            conflicts.append(name)
    changes, merged = merger.changes, sorted(merger.merged)
    if conflicts:
        raise ToolError(
            f"Nothing was merged, because these conflict with the project as it is now: {listed(conflicts)}. "
            f"The checkout is kept at {checkout.tree}."
        )
    return Plan(changes, f"Merged into the project: {listed(merged)}." if merged else "The checkout changed nothing.")


def version_in(root: str, name: str) -> Version | None:
    """Reads a path that git has listed. A name that ends in a slash is a repository of its own."""
    version = _version(os.path.join(root, name), Store())
    is_now_a_folder = version and version.mode == OTHER and not name.endswith("/")
    return None if is_now_a_folder else version


def as_in_copy(version: Version | None, name: str, project: str, copy: str) -> Version | None:
    """Returns the project's version as the copy must have it, which differs only for a link into the project."""
    if not version or version.mode != LINK:
        return version
    return Version(LINK, os.fsencode(links.target_in_copy(os.fsdecode(version.content), name, project, copy)))


def as_in_project(
    version: Version | None, name: str, project: str, copy: str, original: Version | None
) -> Version | None:
    """Takes `as_in_copy` back. `original` is the version that it may have been made from."""
    if not version or version.mode != LINK:
        return version
    if as_in_copy(original, name, project, copy) == version:
        return original
    return Version(LINK, os.fsencode(links.target_in_project(os.fsdecode(version.content), project, copy)))


def file_like(version: Version | None, path: str, scratch: str) -> str:
    """Returns the `copy` that `Merger.add` needs. A link is moved into place, and `path` must keep its own."""
    if not version or (version.mode != LINK and os.path.lexists(path)):
        return path
    path = tempfile.mkdtemp(dir=scratch) + "/like"
    if version.mode == LINK:
        os.symlink(version.content, path)
    else:
        os.close(os.open(path, os.O_CREAT, 0o777 if version.mode == EXECUTABLE else 0o666))
    return path


def _version(path: str, store: Store, largest: int = MAX_FILE_SIZE) -> Version | None:
    parent = os.path.dirname(path)
    kind = store.kind(path) if os.path.realpath(parent) == parent else "missing"
    if kind == "file":
        return Version(EXECUTABLE if os.access(path, os.X_OK) else PLAIN, store.read(path, largest) or b"")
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
    present = [version for version in (ours, theirs, base) if version]
    if any(version.mode not in (PLAIN, EXECUTABLE) for version in present):
        raise ConflictError
    mode = theirs.mode if theirs and ours and base and ours.mode == base.mode else present[0].mode
    sides = [version.content if version else b"" for version in (ours, base, theirs)]
    styles = [_line_ending(side) for side in sides]
    # Git converts line endings on its way to the disk, so two checkouts of one file may differ in every line.
    is_converted = len({*styles} - {None}) > 1 and MIXED not in styles and not any(b"\0" in side for side in sides)
    if is_converted:
        sides = [side.replace(b"\r\n", b"\n") for side in sides]
    content, conflicts = _merge_lines(sides, git, scratch)
    if is_converted:
        style = (styles[2] if styles[0] == styles[1] else styles[0]) or styles[0] or styles[2]
        content = content.replace(b"\n", style or b"\n")
    if conflicts:
        raise ConflictError(Version(mode, content))
    if not (base and ours and theirs):  # An empty file merges with anything, which settles nothing here.
        raise ConflictError
    return Version(mode, content)


def _line_ending(content: bytes) -> bytes | None:
    """Returns None for a text without a line break."""
    lines, with_return = content.count(b"\n"), content.count(b"\r\n")
    if not lines:
        return None
    return {0: b"\n", lines: b"\r\n"}.get(with_return, MIXED)


def _merge_lines(sides: list[bytes], git: Callable[..., Finished], scratch: str) -> tuple[bytes, int]:
    """Takes ours, the base and theirs. Returns the merged text, and how many conflicts are marked in it."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [f"{folder}/{side}" for side in ("ours", "base", "theirs")]
        for path, content in zip(files, sides, strict=True):
            with open(path, "wb") as file:
                file.write(content)
        labels = [word for label in MARKER_LABELS for word in ("-L", label)]
        ended = git("merge-file", "--stdout", "--diff3", *labels, *files)
    if not 0 <= ended.status <= MAX_CONFLICT_STATUS:  # Git does not merge binary files.
        raise ConflictError
    return ended.output, ended.status


def _changes(path: str, copy: str, old: Version | None, new: Version | None) -> list[Change]:
    if old and new and old.mode == new.mode != LINK:
        return [Write(path, old.content, new.content)]
    changes: list[Change] = []
    if old:
        changes.append(Remove(path) if old.mode == LINK else Write(path, old.content, None, keep=new is None))
    if new and new.mode == LINK:
        changes.append(Move(copy, path, new_link=os.fsdecode(new.content)))
    elif new:
        changes.append(Write(path, None, new.content, like=copy))
    return changes
