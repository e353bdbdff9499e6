"""Makes a private copy of the project as it is now, with a repository of its own.

Beside the copy, where its commands cannot write, a second repository holds each file as it was copied: the baseline.
Both borrow the project's objects, and write nothing to the project.
"""

import asyncio
import contextlib
import os
import shutil
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from teatro_actors.executor.git.copying import NO_CONVERSION, create_repository, files_of
from teatro_actors.executor.git.ignored import LIST_IGNORED, command_output, files_at, listed, written_files
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import is_within
from teatro_lib.git.program import Git, checkouts_folder

REMOVERS = 4  # removing files is the system's work, which it does for several folders at once

_opening = threading.Lock()


class Named(Protocol):
    @property
    def name(self) -> str: ...


async def open_checkout(arguments: Named, workspace: Workspace) -> Output:
    checkout = Checkout(arguments.name, workspace)
    await asyncio.to_thread(checkout.open)
    return Output(text=text(checkout.tree))


def note_written(workspace: Workspace, paths: Iterable[str]) -> None:
    """Records what a file tool wrote in the checkout that `workspace` works in."""
    tree = workspace.options.project
    names = list(files_at(tree, (os.path.relpath(path, tree) for path in paths if is_within(path, tree))))
    with written_files(workspace.home, tree) as written:
        written.update(dict.fromkeys(map(os.fsencode, names), b""))


class Checkout:
    def __init__(self, name: str, workspace: Workspace, parent: str = "") -> None:
        """`parent` is the folder that holds it, if it is not a checkout of the task's project."""
        self._workspace, self._environment = workspace, workspace.variables
        self.project = workspace.options.project
        parent = parent or checkouts_folder("checkouts", workspace.home, self.project, self._environment)
        self.folder = os.path.join(parent, name)
        self.tree, self._ready = self.folder + "/tree", self.folder + "/ready"
        self.baseline = Git(self.tree, self._environment, self.folder + "/baseline")
        self._prunable = self.folder + "/prunable"

    @property
    def exists(self) -> bool:
        return os.path.exists(self._ready)

    @property
    def is_prunable(self) -> bool:
        """Version 0.1.0 promised to keep its checkouts, and a folder that the user put here is not Teatro's."""
        return os.path.exists(self._prunable)

    def open(self) -> None:
        with _opening:
            if self.exists:
                return
            self.remove()  # what an interrupted attempt left
            os.makedirs(self.folder, 0o700)
            try:
                Path(self._prunable).touch()
                self._fill()
            except BaseException:
                self.remove()
                raise

    def changed(self) -> list[str]:
        """Returns the paths that may differ from the baseline. Ignored ones count if a tool wrote them."""
        if not self.exists:
            raise ToolError(f"There is no checkout named {os.path.basename(self.folder)}. It may be merged already.")
        names = self.baseline.names("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        return sorted({*names, *self._written()})

    def left_behind(self) -> list[str]:
        """Returns a sentence for each kind of work that a merge does not bring into the project."""
        told = []
        if names := command_output(self.baseline.names(*LIST_IGNORED), self.tree, self._written()):
            told.append(f"Git ignores these, which the subagent's commands made, so they are dropped: {listed(names)}.")
        with open(self._ready) as ready:
            earlier = [f"^{commit}" for commit in ready.read().split()]
        own = Git(self.tree, self._environment, self.tree + "/.git")
        subjects = ""
        with contextlib.suppress(TeatroError):  # A command may have broken that repository.
            subjects = own.value("log", "--all", "--no-show-signature", "--format=%s", *earlier)
        if subjects:
            told.append(
                "The subagent's commits are dropped, and the files as it left them arrive uncommitted. "
                f"The commits were: {listed(subjects.splitlines())}."
            )
        return told

    def _written(self) -> set[str]:
        with written_files(self._workspace.home, self.tree) as written:
            names = list(map(os.fsdecode, written))
        return set(files_at(self.tree, names)).intersection(names)

    def remove(self) -> None:
        if self.exists:
            os.unlink(self._ready)  # first, or half a checkout could be merged as deletions
        with contextlib.suppress(OSError), ThreadPoolExecutor(REMOVERS) as pool:
            for name in os.listdir(self.tree) if not os.path.islink(self.tree) else ():
                pool.submit(shutil.rmtree, os.path.join(self.tree, name), ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        store = self._workspace.home.project_store(self.tree)
        if not os.path.exists(store + "/journal.db"):  # A user who ran Teatro in the checkout has sessions there.
            shutil.rmtree(store, ignore_errors=True)

    def _fill(self) -> None:
        os.mkdir(self.tree)
        source = Git(self.project, self._environment) if os.path.exists(self.project + "/.git") else None
        own = Git(self.tree, self._environment, self.tree + "/.git")
        for git in (own, self.baseline):
            create_repository(git, source)
        Path(self.baseline.folder, "info/attributes").write_text(NO_CONVERSION)
        if head := source.commit() if source else "":
            own.run("update-ref", "HEAD", head)
            own.run("read-tree", head)
        names = self._copy(source or Git(self.project, self._environment, self.baseline.folder))
        self.baseline.run("update-index", "--add", "-z", "--stdin", feed=os.fsencode("".join(f"{n}\0" for n in names)))
        Path(self._ready).write_text(head)

    def _copy(self, source: Git) -> list[str]:
        names = list(files_of(source, self._workspace))
        for name in names:
            os.makedirs(os.path.dirname(target := os.path.join(self.tree, name)), exist_ok=True)
            shutil.copy2(os.path.join(self.project, name), target, follow_symlinks=False)
        return names
