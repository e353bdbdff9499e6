"""Fills the worktree that a client has named, while its first request is out, and removes it again."""

import asyncio
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from teatro_actors.executor.copies import finishing, links
from teatro_actors.executor.copies.copier import Copier
from teatro_actors.executor.copies.index import Index
from teatro_actors.executor.copies.repository import run_for, sparse_files, submodules_of
from teatro_actors.executor.copies.transfer import StoppedError
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Output, Text
from teatro_core.messages.worktrees import CloseRequest, OpenRequest, Worktree
from teatro_core.runtime.errors import TeatroError
from teatro_lib.git.changes import status
from teatro_lib.git.program import Git
from teatro_lib.toolkit.text import explain

SMALL_INDEX_BYTES = 1_000_000  # That is about 10,000 files.
OVERVIEW_WAIT_SECONDS = 1

_making: "dict[str, Making]" = {}  # by folder
_closing: set[str] = set()
_listing = threading.Lock()  # Git fails on a worktree that another git has only half added or removed.


class Making:
    """One attempt to make a worktree. It outlives the task that began it, since others may work there too."""

    def __init__(self, worktree: Worktree, workspace: Workspace) -> None:
        self._worktree, self._workspace = worktree, workspace
        self._stop, self._is_abandoned = threading.Event(), False
        self._copier = Copier(worktree.folder, workspace.as_project(workspace.options.origin), self._stop)
        self._setup: asyncio.Task[tuple[str, Text]] | None = None
        self.notes: list[tuple[str, Text]] = []
        self.filling = asyncio.ensure_future(asyncio.to_thread(self._fill))
        self.whole = asyncio.ensure_future(self._make())
        self.whole.add_done_callback(self._ended)

    def abandon(self) -> None:
        """Ends or skips the setup. The next task there runs it again."""
        self._is_abandoned = True
        if self._setup:
            self._setup.cancel()

    async def stop(self) -> None:
        self._stop.set()
        self.abandon()
        await asyncio.wait([self.whole])

    async def _make(self) -> None:
        await self.filling
        await asyncio.to_thread(self._add_ignored)
        if self._is_abandoned:
            raise StoppedError
        self._setup = asyncio.ensure_future(finishing.run_setup(self._workspace))
        await asyncio.wait([self._setup])
        if self._setup.cancelled():
            raise StoppedError
        notes = [(finishing.what_is_missing(self._copier), ()), self._setup.result()]
        self.notes = [note for note in notes if note[0]]
        await asyncio.to_thread(finishing.mark_ready, self._worktree.ready)
        os.unlink(self._worktree.unprepared)

    def _ended(self, whole: "asyncio.Future[None]") -> None:
        if whole.cancelled() or whole.exception() or not self.notes:
            del _making[self._worktree.folder]

    def _fill(self) -> None:
        """Copying the project's files is quicker than checking them out, so git writes only those that differ."""
        worktree, copier, variables = self._worktree, self._copier, self._workspace.variables
        if not os.path.exists(worktree.unfilled):
            return
        source = Git(copier.project, variables)
        _add_to_repository(source, worktree)
        own = Git(worktree.folder, variables)
        index = Index(own, worktree.base)
        different, new = copier.add_files(index, source if worktree.with_changes else None, skipped=index.submodules)
        absent = {name for name in different if copier.is_secret(f"{copier.project}/{name}")}
        if missing := {name for name in different if not os.path.lexists(f"{worktree.folder}/{name}")} - absent:
            absent |= missing & sparse_files(source).keys()
        different, changed = [name for name in different if name not in absent], []
        index.write()
        if worktree.with_changes:
            changed = [name for name in different if name not in index.submodules]
            different = [name for name in different if name in index.submodules]
            run_for(own, [*changed, *new], "update-index", "--add", "--remove", "--replace")
            own.run("update-ref", worktree.start, own.run("write-tree").decode().strip())
            index.write()
        run_for(own, different, "checkout-index", "--force", "--index")
        if copier.lead_links_into_copy(index, changed, new):
            index.write()
            own.attempt("update-index", "-q", "--refresh")  # It has forgotten what git checked out.
        run_for(own, absent, "update-index", "--skip-worktree")
        os.unlink(worktree.unfilled)

    def _add_ignored(self) -> None:
        folder, begun = self._worktree.folder, self._worktree.private + "/copying"
        own = Git(folder, self._workspace.variables)
        if os.path.exists(begun):  # A file may be cut short.
            ignored = (each.path.rstrip("/") for each in status(own, "--ignored=matching") if each.staged == "!")
            originals = (name for name in ignored if os.path.lexists(f"{self._copier.project}/{name}"))
            finishing.throw_away([f"{folder}/{name}" for name in originals], _copies(self._worktree))
        elif os.path.exists(self._worktree.copied):
            return
        open(begun, "w").close()
        self._copier.add_what_git_ignores(own, submodules_of(own))
        os.rename(begun, self._worktree.copied)


def _add_to_repository(source: Git, worktree: Worktree) -> None:
    """Clears what an interrupted attempt left. The folder itself stays, since the kernel watches that it does."""
    left = [entry.path for entry in os.scandir(worktree.folder)]
    finishing.throw_away(left, _copies(worktree))
    with _listing:
        add = ("worktree", "add", "--quiet", "--no-checkout", "--force", "--force")
        if source.commit(f"refs/heads/{worktree.branch}") == worktree.base:
            source.run(*add, worktree.folder, worktree.branch)
        else:
            source.run(*add, "-b", worktree.branch, worktree.folder, worktree.base)


def begin(workspace: Workspace) -> Making | None:
    """Starts to make the task's worktree, unless it is made or under way."""
    worktree = workspace.options.worktree
    assert worktree
    if worktree.folder in _closing and os.path.exists(worktree.unprepared):
        raise ToolError("The worktree is being removed.")
    if worktree.folder not in _making and os.path.exists(worktree.unprepared):
        _making[worktree.folder] = Making(worktree, workspace)
    return _making.get(worktree.folder)


async def begin_for_task(workspace: Workspace) -> Literal["empty", "filled", "ready"]:
    """Says how far the worktree is. It waits a moment for a small project's files, whose overview saves requests."""
    if (making := begin(workspace)) is None:
        return "ready"
    index = workspace.options.origin + "/.git/index"
    if workspace.options.on:  # The worker gets its files from there.
        await ready(workspace)
    elif not os.path.isfile(index) or os.path.getsize(index) < SMALL_INDEX_BYTES:
        await asyncio.wait([making.filling], timeout=OVERVIEW_WAIT_SECONDS)
    if making.filling.done() and making.filling.exception():
        await _outcome(making)
    return "ready" if making.whole.done() else "filled" if making.filling.done() else "empty"


async def ready(workspace: Workspace) -> None:
    """Waits until the task's worktree can be worked in."""
    while making := begin(workspace):
        with suppress(StoppedError):  # Another task was cancelled, and the setup must run again.
            return await _outcome(making)
    return None


async def _outcome(making: Making) -> None:
    try:
        await asyncio.shield(making.whole)
    except (OSError, TeatroError) as error:
        raise ToolError("The worktree could not be made. ", *explain(error)) from None


def take_notes(workspace: Workspace) -> Text:
    """Tells the user what the worktree lacks, and returns that for the model. Only the first to ask gets it."""
    making = _making.get(workspace.options.project)
    if not (making and making.whole.done() and making.notes):
        return ()
    del _making[workspace.options.project]
    for sentence, _ in making.notes:
        workspace.warn(sentence)
    return tuple(part for sentence, output in making.notes for part in text(f"\n[{sentence}]\n", *output))


def task_cancelled(options: TaskOptions, others: Iterable[TaskOptions]) -> None:
    """Ends the worktree's setup, unless another task waits for it."""
    if (making := _making.get(options.project)) and all(other.project != options.project for other in others):
        making.abandon()


async def open_worktree(arguments: OpenRequest, workspace: Workspace) -> Output:
    """Has nothing left to do, since every call waits for its worktree."""
    return Output(text=text(workspace.options.project))


async def close_worktree(request: CloseRequest, workspace: Workspace) -> Output:
    """Answers with why the worktree must stay, or with nothing once it is gone."""
    worktree = request.worktree
    if not _copies(worktree).endswith("/teatro/worktrees") or not worktree.branch.startswith("teatro/"):
        raise ToolError(f"{worktree.folder} is not one of Teatro's worktrees.")
    if not request.force and (reason := await asyncio.to_thread(_reason_to_keep, worktree, workspace)):
        return Output(text=text(reason))
    await remove(worktree, workspace)
    return Output(text=text(""))


async def remove(worktree: Worktree, workspace: Workspace) -> None:
    """Removes it whatever it holds, with its branch. `workspace` is the project's. It is safe to repeat."""

    def work() -> None:
        source = Git(workspace.options.project, workspace.variables)
        _mark_as_closing(worktree)
        commands: list[tuple[str, ...]] = [
            ("worktree", "remove", "--force", "--force", worktree.folder),
            ("branch", "--delete", "--force", worktree.branch),  # It stays if the user has it out.
        ]
        if worktree.with_changes:
            commands.append(("update-ref", "-d", worktree.start))
        with _listing:
            for command in commands:
                if source.attempt(*command).status < 0:  # The mark stays, so `teatro tasks` finishes the removal.
                    raise ToolError(f"git {command[0]} was killed while it removed {worktree.folder}. Try again.")
        finishing.remove_store(workspace.home, worktree.folder)
        finishing.throw_away([worktree.private], _copies(worktree))

    _closing.add(worktree.folder)
    try:
        if making := _making.get(worktree.folder):
            await making.stop()
            _making.pop(worktree.folder, None)
        await asyncio.to_thread(work)
    finally:
        _closing.discard(worktree.folder)


def _mark_as_closing(worktree: Worktree) -> None:
    """One rename takes the files away and leaves the mark by which a removal that was cut off is known."""
    os.makedirs(worktree.private, 0o700, exist_ok=True)
    if os.path.exists(worktree.folder):
        finishing.throw_away([worktree.closing], _copies(worktree))
    try:
        os.rename(worktree.folder, worktree.closing)
    except FileNotFoundError:
        os.makedirs(worktree.closing, exist_ok=True)


def _reason_to_keep(worktree: Worktree, workspace: Workspace) -> str:
    """Says what work it holds. Ignored files count if they were written there, except for caches."""
    if os.path.exists(worktree.closing) and not os.path.exists(worktree.folder):
        return ""
    if os.path.exists(worktree.unfilled) or not os.path.exists(worktree.folder):
        source = Git(workspace.options.project, workspace.variables)
        return "it has commits" if source.commit(f"refs/heads/{worktree.branch}") not in ("", worktree.base) else ""
    git = Git(worktree.folder, workspace.variables)
    visited = git.value("log", "--walk-reflogs", "--format=%H", "HEAD", "--").split()
    if {git.commit(), git.commit(f"refs/heads/{worktree.branch}") or worktree.base, *visited} != {worktree.base}:
        return "it has commits"
    entries = status(git, "--ignored=matching")
    ignored = [each.path for each in entries if each.staged == "!"]
    if (
        _differs_from_its_start(worktree, git, workspace.options.project)
        if worktree.with_changes
        else len(ignored) < len(entries)
    ):
        return "it has uncommitted changes"
    if not os.path.exists(worktree.ready):
        return ""
    made = next(finishing.changed_after(worktree.ready, worktree.folder, ignored), "")
    return f"it has ignored files, such as {made}" if made else ""


def _differs_from_its_start(worktree: Worktree, git: Git, project: str) -> bool:
    """The uncommitted changes with which it began are not its work. Git shows the untracked ones as deleted."""
    fields = git.names("diff", "-z", "--raw", "--no-abbrev", "--no-renames", worktree.start, "--")
    begun = {name: facts.split() for facts, name in zip(fields[::2], fields[1::2], strict=True)}
    untracked = set(git.names("ls-files", "-z", "--others", "--exclude-standard"))
    for name, (mode, _, digest, *_) in list(begun.items()):
        if mode == ":120000" and os.path.islink(path := f"{worktree.folder}/{name}"):
            target = os.fsdecode(git.run("cat-file", "blob", digest))
            if os.readlink(path) != links.target_in_copy(target, name, project, worktree.folder):
                return True
            del begun[name]
            untracked.discard(name)
    if begun.keys() != untracked:
        return True
    digests = git.attempt("hash-object", "--stdin-paths", feed=os.fsencode("".join(f"{x}\n" for x in begun)))
    return digests.output.decode().split() != [facts[2] for facts in begun.values()]


def _copies(worktree: Worktree) -> str:
    return os.path.dirname(os.path.dirname(worktree.folder))
