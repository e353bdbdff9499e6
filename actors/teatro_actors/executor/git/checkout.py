"""Makes a private copy of the project as it is now, with a repository of its own.

Beside the copy, where its commands cannot write, a second repository holds each file as it was copied: the baseline.
Both borrow the project's objects, and write nothing to the project.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from teatro_actors.executor.copies import finishing
from teatro_actors.executor.copies.copier import Copier
from teatro_actors.executor.copies.index import Index
from teatro_actors.executor.copies.paths import moved_environment
from teatro_actors.executor.copies.repository import NO_CONVERSION, create_repository, run_for
from teatro_actors.executor.git.ignored import LIST_IGNORED, command_output, files_at, written_files
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import folders_outside, is_within
from teatro_lib.git.program import Git, checkouts_folder

_indexing = threading.Lock()  # Git fails while another git writes the same index.


class Named(Protocol):
    @property
    def name(self) -> str: ...


async def open_checkout(arguments: Named, workspace: Workspace) -> Output:
    checkout = Checkout(arguments.name, workspace)
    if not checkout.exists:
        copier = await asyncio.to_thread(checkout.fill)
        environment = moved_environment(workspace.environment, workspace.options.owner, checkout.tree)
        failure, output = await finishing.run_setup(
            replace(workspace.as_project(checkout.tree), environment=environment)
        )
        if failure:
            await asyncio.to_thread(checkout.remove)
            raise ToolError(failure, "\n", *output)
        if missing := finishing.what_is_missing(copier):
            workspace.warn(missing)
        await asyncio.to_thread(checkout.mark_ready)
    return Output(text=text(checkout.tree))


def keep_originals(workspace: Workspace, paths: Iterable[str]) -> None:
    """Comes before a file tool's write in the checkout that `workspace` works in."""
    parent, name = os.path.split(os.path.dirname(workspace.options.project))
    checkout = Checkout(name, workspace, parent)
    if checkout.tree == workspace.options.project and checkout.exists:
        checkout.keep_originals(paths)


def note_written(workspace: Workspace, paths: Iterable[str]) -> None:
    """Records what a file tool wrote in the checkout that `workspace` works in."""
    tree = workspace.options.project
    names = list(files_at(tree, (os.path.relpath(path, tree) for path in paths if is_within(path, tree))))
    with written_files(workspace.home, tree) as written:
        written.update(dict.fromkeys(map(os.fsencode, names), b""))


class Checkout:
    def __init__(self, name: str, workspace: Workspace, parent: str = "") -> None:
        """`parent` is the folder that holds it, if it is not a checkout of the task's project."""
        self._workspace, self.project = workspace, workspace.options.project
        search_path = folders_outside(workspace.variables.get("PATH", os.defpath), self.project)
        self._environment = workspace.variables | {"PATH": ":".join(search_path)}
        parent = parent or checkouts_folder("checkouts", workspace.home, self.project, self._environment)
        self.folder = os.path.join(parent, name)
        self.tree, self.ready = self.folder + "/tree", self.folder + "/ready"
        self.baseline = Git(self.tree, self._environment, self.folder + "/baseline")
        self._prunable, self._head, self._brought = (
            f"{self.folder}/{name}" for name in ("prunable", "head", "brought")
        )

    @property
    def exists(self) -> bool:
        return os.path.exists(self.ready)

    @property
    def is_prunable(self) -> bool:
        """Version 0.1.0 promised to keep its checkouts, and a folder that the user put here is not Teatro's."""
        return os.path.exists(self._prunable)

    def fill(self) -> Copier:
        self.remove()  # what an interrupted attempt left
        os.makedirs(self.folder, 0o700)
        try:
            Path(self._prunable).touch()
            return self._fill()
        except BaseException:
            self.remove()
            raise

    def mark_ready(self) -> None:
        finishing.mark_ready(self.ready, Path(self._head).read_text())

    def keep_originals(self, paths: Iterable[str]) -> None:
        """Adds the ignored files that came along to the baseline, before a file tool changes them."""
        brought = tuple(f"{name}/" for name in os.fsdecode(Path(self._brought).read_bytes()).split("\0") if name)
        names = (os.path.relpath(path, self.tree) for path in paths if is_within(path, self.tree))
        with _indexing:
            files = set(files_at(self.tree, (name for name in names if f"{name}/".startswith(brought))))
            since = os.stat(self.ready).st_mtime_ns
            unchanged = (name for name in files if os.lstat(f"{self.tree}/{name}").st_ctime_ns < since)
            run_for(self.baseline, unchanged, "update-index", "--add")

    def changed(self) -> list[str]:
        """Returns the paths that may differ from the baseline. Ignored ones count if a tool wrote them."""
        if not self.exists:
            raise ToolError(f"There is no checkout named {os.path.basename(self.folder)}. It may be merged already.")
        names = self.baseline.names("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        return sorted({*names, *self._written()})

    def ignored_output(self) -> list[str]:
        """Returns the ignored files and folders in which commands wrote."""
        ignored = command_output(self.baseline.names(*LIST_IGNORED), self.tree, self._written())
        return list(finishing.changed_after(self.ready, self.tree, ignored))

    def commits(self) -> list[str]:
        """Returns the subjects of the commits that were made there."""
        with open(self.ready) as ready:
            earlier = [f"^{commit}" for commit in ready.read().split()]
        own = Git(self.tree, self._environment, self.tree + "/.git")
        with contextlib.suppress(TeatroError):  # A command may have broken that repository.
            return own.value("log", "--all", "--no-show-signature", "--format=%s", *earlier).splitlines()
        return []

    def _written(self) -> set[str]:
        with written_files(self._workspace.home, self.tree) as written:
            names = list(map(os.fsdecode, written))
        return set(files_at(self.tree, names)).intersection(names)

    def remove(self) -> None:
        finishing.throw_away([self.folder], os.path.dirname(os.path.dirname(self.folder)))
        finishing.remove_store(self._workspace.home, self.tree)

    def _fill(self) -> Copier:
        os.mkdir(self.tree)
        # Git does not take an empty folder of that name for a repository.
        is_repository = any(os.path.isfile(f"{self.project}/{name}") for name in (".git", ".git/HEAD"))
        source = Git(self.project, self._environment) if is_repository else None
        own, copier = Git(self.tree, self._environment, self.tree + "/.git"), Copier(self.tree, self._workspace)
        for git in (own, self.baseline):
            create_repository(git, source)
        Path(self.baseline.folder, "info/attributes").write_text(NO_CONVERSION)
        if head := source.commit() if source else "":
            own.run("update-ref", "HEAD", head)
        index = Index(own, head)
        different, new = copier.add_files(index, source or Git(self.project, self._environment, self.baseline.folder))
        changed = list(dict.fromkeys([*different, *copier.lead_links_into_copy(index, different, new)]))
        index.write()
        index.write(self.baseline.folder + "/index")
        run_for(self.baseline, changed, "update-index", "--force-remove")
        run_for(self.baseline, _files_among(self.tree, [*changed, *new]), "update-index", "--add")
        Path(self._brought).write_bytes(os.fsencode("\0".join(copier.add_what_git_ignores(self.baseline))))
        Path(self._head).write_text(head)
        return copier


def _files_among(root: str, names: Iterable[str]) -> Iterator[str]:
    """Leaves out what is missing, and what is or lies behind another kind of thing than git took it for."""
    return files_at(
        root, (name for name in names if os.path.islink(f"{root}/{name}") or os.path.isfile(f"{root}/{name}"))
    )
