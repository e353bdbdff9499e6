"""A scratch copy of a project, ignored files included, in which a check can run without touching the original."""

import asyncio
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from teatro_actors.executor.checkpoints.ignores import GENERATED
from teatro_actors.executor.git.copying import create_repository
from teatro_actors.executor.quality import listing
from teatro_actors.executor.scratch import Scratch
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Ran, Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.files import folder_entries
from teatro_core.util.project import is_within
from teatro_lib.checks import MAX_SECONDS, Check
from teatro_lib.git.program import Git

LARGE_BYTES = 20_000_000
LARGE_ENTRIES = 2_000
MAX_COPIED_BYTES = 4_000_000_000
MAX_NEIGHBOURS = 500
BUILD_FOLDER = re.compile(r"_?build|dist|out|target|cmake-build-.*|\.next|\.cache")
# The copy borrows the project's environment, which these would point at the copy or write to.
NO_INSTALLING = {b"UV_NO_SYNC": b"1", b"POETRY_VIRTUALENVS_CREATE": b"false", b"PYTHONDONTWRITEBYTECODE": b"1"}


class ProjectCopy:
    """`borrowed` are the project's folders of dependencies, and `left_out` the paths that the copy lacks."""

    def __init__(self, scratch: str, workspace: Workspace) -> None:
        self._workspace, self._project = workspace, workspace.options.project
        self.root = os.path.join(scratch, os.path.basename(self._project))
        self.borrowed: list[str] = []
        self.left_out: list[str] = []
        self._may_link = _is_protected(workspace)
        self._since = float("inf")
        self._copied = 0

    def fill(self, since: float) -> None:
        """Ignored files that changed after the time `since` are left out."""
        self._since = since
        os.mkdir(self.root)
        for _, entry, kind in listing.items(self._project, self._workspace):
            if kind == "dependencies":
                self.borrowed.append(entry.path)
                self._borrow(entry)
            elif kind != "ignored":
                self._add(entry)
            elif entry.is_dir(follow_symlinks=False):
                self._add_ignored_folder(entry)
            else:
                self._add_ignored(entry)
        self._add_repository()
        for neighbour in folder_entries(os.path.dirname(self._project))[:MAX_NEIGHBOURS]:  # for `../library`
            if neighbour.path != self._project:
                os.symlink(neighbour.path, os.path.join(os.path.dirname(self.root), neighbour.name))

    def moved(self, text: str) -> str:
        """The text with the copy's path in the place of the project's."""
        return re.sub(rf"(?<![\w./-]){re.escape(self._project)}(?![\w.-])", lambda _: self.root, text)

    def clear(self, name: str) -> str:
        """Removes a path from the copy, and returns it, ready to be written. No link is followed."""
        path = os.path.join(self.root, name)
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            raise ToolError(f"{name} lies in a folder that the copy only links to")
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)
        return path

    def is_hidden(self, path: str) -> bool:
        return any(is_within(path, hidden) for hidden in self._workspace.options.sandbox.hidden)

    async def run(self, check: Check, import_roots: list[str]) -> Ran:
        workspace, options = self._workspace, self._workspace.options
        exports = variables_for(workspace)
        variables = {name: value for name, value in (workspace.environment | exports).items() if value}
        if import_roots:
            roots = [*map(os.fsencode, import_roots), variables.get(b"PYTHONPATH")]
            variables[b"PYTHONPATH"] = b":".join(filter(None, roots))
        moved = {name: os.fsencode(self.moved(os.fsdecode(value))) for name, value in variables.items()}
        changed = {name: value for name, value in moved.items() if value != workspace.environment.get(name)}
        changed.pop(b"PWD", None)
        hidden = dict.fromkeys((*options.sandbox.hidden, *map(self.moved, options.sandbox.hidden)))
        # With the copy as its project, the sandbox keeps the command from writing to the real one.
        options = replace(
            options,
            project=self.root,
            folder=self.moved(check.folder),
            sandbox=replace(options.sandbox, hidden=tuple(hidden)),
        )
        return await replace(workspace, options=options, warnings=[]).run_command(
            self.moved(check.command), timeout=MAX_SECONDS, environment=exports | NO_INSTALLING | changed
        )

    def _place(self, path: str) -> str:
        return self.root + path.removeprefix(self._project)

    def _add(self, entry: os.DirEntry[str]) -> None:
        place = self._place(entry.path)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if entry.is_symlink():
                os.symlink(self.moved(os.readlink(entry.path)), place)
            elif entry.is_dir():
                os.mkdir(place)
            elif not entry.is_file():
                self.left_out.append(entry.path)
            elif self.is_hidden(entry.path) or entry.path.endswith("/.teatro/keys.json"):
                os.close(os.open(place, os.O_CREAT, 0o600))  # the sandbox hides this as it does the real one
            elif entry.stat().st_size > LARGE_BYTES and self._may_link:
                os.symlink(entry.path, place)
            else:
                self._copied += entry.stat().st_size
                if self._copied > MAX_COPIED_BYTES:
                    raise ToolError(f"a copy of the project would take over {MAX_COPIED_BYTES // 10**9} GB")
                shutil.copy2(entry.path, place)

    def _add_ignored(self, entry: os.DirEntry[str]) -> None:
        if self._is_changed(entry) and not entry.is_dir(follow_symlinks=False):
            self.left_out.append(entry.path)
        else:
            self._add(entry)

    def _add_ignored_folder(self, folder: os.DirEntry[str]) -> None:
        """A build's files belong together, and the check can make them again, so it is copied whole or not at all."""
        is_build = BUILD_FOLDER.fullmatch(folder.name) or listing.is_marked_as_build(folder.path)
        contents, size, is_large, is_changed = [], 0, False, False
        for entry in chain([folder], listing.below(folder.path)):
            contents.append(entry)
            with contextlib.suppress(OSError):
                size += entry.stat(follow_symlinks=False).st_size
            is_large = size > LARGE_BYTES or len(contents) > LARGE_ENTRIES
            is_changed = is_changed or self._is_changed(entry)
            has_no_checkpoint = is_build or os.fsencode(folder.name) in GENERATED or len(contents) > LARGE_ENTRIES
            if (is_build and is_large) or (is_changed and has_no_checkpoint):
                self.left_out.append(folder.path)
                return
        if is_large and self._may_link and not is_changed:
            os.symlink(folder.path, self._place(folder.path))
            return
        for entry in contents:
            self._add_ignored(entry)

    def _is_changed(self, entry: os.DirEntry[str]) -> bool:
        try:
            return entry.stat(follow_symlinks=False).st_ctime > self._since
        except OSError:
            return True

    def _borrow(self, folder: os.DirEntry[str]) -> None:
        """Node's packages are linked one by one, so that those which are links into the project lead into the copy."""
        if folder.name not in ("node_modules", ".bin") and not folder.name.startswith("@"):
            os.symlink(folder.path, self._place(folder.path))
            return
        os.mkdir(self._place(folder.path))
        for entry in folder_entries(folder.path):
            if not entry.is_dir(follow_symlinks=False):
                self._add(entry)
            elif not entry.name.startswith((".cache", ".vite", ".tmp")):
                self._borrow(entry)

    def _add_repository(self) -> None:
        """Gives the copy the project's branches and index, for checks that ask git something."""
        environment, folder = self._workspace.variables, f"{self.root}/.git"
        with contextlib.suppress(TeatroError, OSError):
            original, copy = Git(self._project, environment), Git(self.root, environment, folder)
            references = original.run("for-each-ref", "--format=%(objectname) %(refname)")
            create_repository(copy, original)
            Path(folder, "packed-refs").write_bytes(references)
            if branch := original.value("symbolic-ref", "HEAD"):
                copy.run("symbolic-ref", "HEAD", branch)
            else:
                copy.run("update-ref", "--no-deref", "HEAD", original.value("rev-parse", "HEAD"))
            shutil.copy2(original.value("rev-parse", "--path-format=absolute", "--git-path", "index"), folder)


def variables_for(workspace: Workspace) -> dict[bytes, bytes | None]:
    """Makes two runs comparable: a set is listed in one order, and an old failure hides none of pytest's tests."""
    given = workspace.environment | workspace.exports
    return workspace.exports | {
        b"PYTHONHASHSEED": given.get(b"PYTHONHASHSEED") or b"1",
        b"PYTEST_ADDOPTS": b"--continue-on-collection-errors --maxfail=0 " + (given.get(b"PYTEST_ADDOPTS") or b""),
    }


def _is_protected(workspace: Workspace) -> bool:
    """Whether the sandbox keeps a command in the copy from writing through a link to the project."""
    project, environment = workspace.options.project, workspace.environment
    user, temporary = (os.path.realpath(os.fsdecode(environment.get(name, b"/tmp"))) for name in (b"HOME", b"TMPDIR"))
    writable = [temporary, *workspace.options.sandbox.writable]
    shared = [os.path.realpath(folder) for folder in ("/tmp", "/var/tmp")]
    if is_within(project, user):  # the user's folder is read-only wherever it lies
        writable = [folder for folder in writable if folder not in shared]
    else:
        writable += shared
    overlaps = any(is_within(project, folder) or is_within(folder, project) for folder in writable)
    return commands_of(workspace).launcher.confines(workspace) and not overlaps


@contextlib.asynccontextmanager
async def copy_of(workspace: Workspace, since: float = float("inf")) -> AsyncIterator[ProjectCopy]:
    scratch = Scratch(workspace.home, "copy")
    copy = ProjectCopy(scratch.path, workspace)
    filling = asyncio.ensure_future(asyncio.to_thread(copy.fill, since))

    async def remove() -> None:
        await asyncio.wait([filling])
        await asyncio.to_thread(scratch.remove)

    try:
        await asyncio.shield(filling)
        yield copy
    finally:
        await asyncio.shield(remove())
