"""Shows a worktree's work, brings the project's changes into the worktree, and merges the work into the project.

Conflicts are met and resolved in the worktree. The project gets one change that is whole, or none.
"""

import asyncio
import filecmp
import os
import re
import tempfile
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.copies.finishing import changed_after
from teatro_actors.executor.copies.repository import submodules_of
from teatro_actors.executor.files import disk
from teatro_actors.executor.files.changes import locked
from teatro_actors.executor.files.diff import changed_blocks, unified
from teatro_actors.executor.files.encoding import is_binary, readable, split_lines
from teatro_actors.executor.files.paths import printable
from teatro_actors.executor.files.store import MAX_FILE_SIZE
from teatro_actors.executor.git import unmerged
from teatro_actors.executor.git.changed_tests import changed_tests
from teatro_actors.executor.git.ignored import LIST_IGNORED, command_output, files_at, listed, written_files
from teatro_actors.executor.git.merge_base import Difference, MergeBase
from teatro_actors.executor.git.merging import MARKER_LABELS, ConflictError, Merger, Version, as_in_copy, file_like
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Output, Text
from teatro_core.messages.worktrees import Worktree
from teatro_lib.git.work import ChangedFile, Changes, MergeStep, WorkRequest
from teatro_lib.policy.paths import is_writable

MAX_DIFF_SIZE = 4_000_000
TOO_LARGE = f"over {MAX_FILE_SIZE // 10**6} MB"
_LABELLED_MARKER = re.compile(rb"^[<|>]{7} (?:%s)\r?$" % "|".join(MARKER_LABELS).encode(), re.MULTILINE)
_MIDDLE_MARKER = re.compile(rb"^={7}\r?$", re.MULTILINE)


async def changes(request: WorkRequest, workspace: Workspace) -> Output:
    work = await _work_in(request.worktree, workspace)
    return _as_json(await asyncio.to_thread(work.changes) if work else Changes())


async def diff(request: WorkRequest, workspace: Workspace) -> Output:
    work = await _work_in(request.worktree, workspace)
    return Output(text=await asyncio.to_thread(work.diff) if work else ())


async def update(request: WorkRequest, workspace: Workspace) -> Output:
    work = await _work_in(request.worktree, workspace)
    return _as_json(await asyncio.to_thread(work.update) if work else MergeStep())


async def merge(request: WorkRequest, workspace: Workspace) -> Output:
    if (work := await _work_in(request.worktree, workspace)) is None:
        return _as_json(MergeStep())
    step = work.state()
    if step.refusal or step.marked:
        return _as_json(step)
    if step.files:
        await activity.before_change(workspace, work.targets)
        try:
            if failure := activity.active[workspace.task].failure:
                return _as_json(replace(step, refusal=f"No checkpoint could be taken. {failure}"))
            step = replace(step, unmarked=await asyncio.to_thread(work.merge))
        finally:
            await activity.after_change(workspace, work.targets)
    notes = await asyncio.to_thread(work.left_behind)
    return _as_json(replace(step, notes=notes, is_undoable=activity.is_enabled(workspace.options)))


async def _work_in(worktree: Worktree, workspace: Workspace) -> "Work | None":
    """No call runs in a worktree until it is whole. What it lacks before then, or as it is removed, is not deleted."""
    if os.path.exists(worktree.unfilled):
        return None
    work = await asyncio.to_thread(Work, worktree, workspace)
    if not os.path.exists(worktree.folder):
        raise ToolError(f"The worktree at {worktree.folder} has just been removed.")
    return work


class Work:
    """What a task has changed in its worktree, as it was when this was made. `workspace` is the project's."""

    def __init__(self, worktree: Worktree, workspace: Workspace) -> None:
        self._worktree, self._workspace, self._project = worktree, workspace, workspace.options.project
        self._base = MergeBase(worktree, workspace)
        with written_files(workspace.home, worktree.folder) as written:
            names = list(map(os.fsdecode, written))
        self._written = set(files_at(worktree.folder, names)).intersection(names)
        self._submodules = tuple(f"{name}/" for name in submodules_of(self._base.own))
        outside = (name for name in self._written if not name.startswith(self._submodules))
        self._own = self._base.difference(self._base.own, list(outside))
        self.targets = tuple(os.path.join(self._project, name.rstrip("/")) for name in self._own.files)

    def compared(self) -> tuple[Difference, MergeBase]:
        return self._own, self._base

    def changes(self) -> Changes:
        counted = [_counted(name, *versions) for name, versions in self._own.files.items()]
        files = sorted(
            [*counted, *(ChangedFile(path=printable(name)) for name in self._own.too_large)], key=lambda x: x.path
        )
        edited, weakened = changed_tests(
            {
                name: (readable(old.content if old else b""), readable(new.content if new else b""))
                for name, (old, new) in self._own.files.items()
            }
        )
        return Changes(
            files=tuple(files),
            added=sum(file.added for file in files),
            removed=sum(file.removed for file in files),
            edited_tests=_shown(edited),
            weakened_tests=_shown(weakened),
        )

    def diff(self) -> Text:
        parts, budget = list[Excerpt](), MAX_DIFF_SIZE
        for name, (old, new) in sorted(self._own.files.items()):
            if old and new and old.mode != new.mode:
                parts += text(f"mode of {printable(name)}: {old.mode} to {new.mode}\n")
            before, after = (version.content if version else None for version in (old, new))
            if before != after:
                shown = unified(printable(name), os.path.join(self._project, name), before, after, budget)
                budget -= sum(len(part.data) for part in shown if part.end != 0)
                parts += shown
        return (
            *parts,
            *text(*(f"[{printable(name)} is {TOO_LARGE}, and not shown]\n" for name in self._own.too_large)),
        )

    def state(self) -> MergeStep:
        """Says what the task changed, and what keeps that from being merged as it is."""
        files, refusal = sorted([*self._own.files, *self._own.too_large]), ""
        barred = [path for path in self.targets if not is_writable(path, self._workspace.options)]
        if barred:
            names = listed([path.removeprefix(self._project + "/") for path in barred])
            refusal = f"These are outside the writable paths of policy.json: {names}."
        elif self._own.too_large:
            refusal = f"These are {TOO_LARGE}, so move them over by hand first: {listed(self._own.too_large)}."
        elif nested := [name for name in files if name.endswith("/")]:
            refusal = f"These are repositories of their own, so move them over by hand first: {listed(nested)}."
        elif inside := self._changed_in_submodules():
            refusal = f"These are in submodules, so move them over by hand first: {listed(inside)}."
        elif unseen := list(self._base.off_the_disk(self._base.project, self._deleted())):
            refusal = f"The task deleted these, so `git sparse-checkout add` their folders first: {listed(unseen)}."
        return MergeStep(files=_shown(files), marked=_shown(self._unresolved()), refusal=refusal)

    def update(self) -> MergeStep:
        """Brings the project's changes into the worktree, and marks the conflicts there."""
        step = self.state()
        if step.refusal or not step.files:
            return step
        unresolved, known = self._unresolved(), self._base.marked
        theirs = self._base.difference(self._base.project, self._own.files)
        # A file that still has markers waits, or it would get more of them within those.
        theirs.files = {x: each for x, each in theirs.files.items() if x not in unresolved and not x.endswith("/")}
        there = self._workspace.as_project(self._worktree.folder)
        os.makedirs(self._base.folder, 0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._base.folder) as scratch:
            merger = Merger(there, self._base.own.attempt, scratch, marks=True)
            places, sparse = (
                (self._project, self._worktree.folder),
                self._base.off_the_disk(self._base.own, theirs.files),
            )
            incoming = {
                name: (as_in_copy(old, name, *places), as_in_copy(new, name, *places))
                for name, (old, new) in theirs.files.items()
            }
            conflicts = _add_all(merger, Difference(incoming), self._project, scratch, sparse)
            marked = {name: known[name] for name in unresolved if name in known}
            for name in merger.marked:
                sides = (self._own.files.get(name, (None, None))[1], theirs.files[name][1])
                marked[name] = sum(_count(_MIDDLE_MARKER, side) for side in sides)
            arrived = {name: new for name, (_, new) in theirs.files.items() if name not in conflicts}
            if arrived or marked != known:
                disk.apply([*merger.changes, self._base.advanced(arrived, marked)], there)
        unmarked = [*conflicts, *(name for name in theirs.too_large if name in self._own.files)]
        step = Work(self._worktree, self._workspace).state() if arrived else step
        return replace(step, is_updated=bool(arrived) or self._base.has_advanced, unmarked=_shown(unmarked))

    def merge(self) -> tuple[str, ...]:
        """Writes all the work to the project. Otherwise it writes nothing, and returns the paths in conflict."""
        os.makedirs(self._base.folder, 0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._base.folder) as scratch, locked(self.targets):
            merger = Merger(self._workspace, self._base.own.attempt, scratch)
            sparse = self._base.off_the_disk(self._base.project, self._own.files)
            if not (conflicts := _add_all(merger, self._own, self._worktree.folder, scratch, sparse)):
                disk.apply(merger.changes, self._workspace)
        return _shown(conflicts)

    def left_behind(self) -> tuple[str, ...]:
        """Returns a sentence for each kind of work that a merge leaves out, and saves the ignored files among it."""
        git, folder, ready, told = self._base.own, self._worktree.folder, self._worktree.ready, []
        if os.path.exists(ready):
            made = self._touched(command_output(git.names(*LIST_IGNORED), folder, self._written))
            label = f"{os.path.basename(folder)}-{int(os.path.getmtime(ready))}"  # A later worktree may get its name.
            told += unmerged.keep_ignored(self._workspace, folder, label, ready, made)
            told += unmerged.new_packages(self._workspace, folder, ready)
        secret = (name for name in self._own.secret if os.path.lexists(os.path.join(folder, name)))
        if made := [name for name in secret if not os.path.lexists(os.path.join(self._project, name))]:
            told.append(f"These are secret paths, so they are dropped: {listed(made)}.")
        tips = ["HEAD", *filter(None, [git.commit(f"refs/heads/{self._worktree.branch}")])]
        shared = [f"^{commit}" for commit in (self._worktree.base, self._base.project.commit()) if commit]
        if commits := git.value("log", "--no-show-signature", "--format=%h %s", *tips, *shared, "--"):
            told.append(
                f"The task's commits are not merged, only its files. They were: {listed(commits.splitlines())}."
            )
        return tuple(told)

    def _deleted(self) -> list[str]:
        return [name for name, (_, new) in self._own.files.items() if new is None]

    def _touched(self, names: Iterable[str]) -> list[str]:
        """Returns those that were written after the worktree was made."""
        ready = self._worktree.ready
        return list(changed_after(ready, self._worktree.folder, names)) if os.path.exists(ready) else []

    def _changed_in_submodules(self) -> list[str]:
        """Git does not look at these, and they have no base: a worktree's submodules begin empty."""
        folder = self._worktree.folder
        written = self._touched(files_at(folder, self._submodules))
        return [name for name in written if not _is_same(f"{folder}/{name}", f"{self._project}/{name}")]

    def _unresolved(self) -> list[str]:
        """Every changed file is looked at, since a marked one may have been moved."""
        marked, found = self._base.marked, []
        for name, (old, new) in self._own.files.items():
            has_outer = _count(_LABELLED_MARKER, new) > _count(_LABELLED_MARKER, old)
            if has_outer or (name in marked and _count(_MIDDLE_MARKER, new) > marked[name]):
                found.append(name)
        return found


def _add_all(
    merger: Merger, difference: Difference, source: str, scratch: str, sparse: Mapping[str, Version]
) -> list[str]:
    """Plans the changes that were made in the folder `source`. Returns the paths that are in conflict."""
    conflicts = []
    for name, (old, new) in difference.files.items():
        try:
            merger.add(name, old, new, file_like(new, os.path.join(source, name), scratch), sparse.get(name))
        except (ConflictError, ToolError):  # The other side's file may be too large to read.
            conflicts.append(name)
    return conflicts


def _counted(name: str, old: Version | None, new: Version | None) -> ChangedFile:
    before, after = (readable(version.content if version else b"") for version in (old, new))
    if is_binary(before) or is_binary(after):
        return ChangedFile(path=printable(name))
    blocks = list(changed_blocks(split_lines(before), split_lines(after)))
    added, removed = sum(x.new_stop - x.new_start for x in blocks), sum(x.stop - x.start for x in blocks)
    return ChangedFile(path=printable(name), added=added, removed=removed)


def _is_same(path: str, other: str) -> bool:
    if os.path.islink(path) or os.path.islink(other):
        return os.path.islink(path) and os.path.islink(other) and os.readlink(path) == os.readlink(other)
    return os.path.isfile(other) and filecmp.cmp(path, other, shallow=False)


def _count(pattern: re.Pattern[bytes], version: Version | None) -> int:
    return len(pattern.findall(version.content)) if version else 0


def _shown(names: list[str]) -> tuple[str, ...]:
    return tuple(map(printable, sorted(names)))


def _as_json(answer: Changes | MergeStep) -> Output:
    return Output(text=text(msgspec.json.encode(answer).decode()))
