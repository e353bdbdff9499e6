"""A scratch copy of a project, ignored files included, in which a check can run without touching the original."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from msgspec.structs import replace

from teatro_actors.executor.copies import listing
from teatro_actors.executor.copies.copier import Copier
from teatro_actors.executor.copies.repository import create_repository
from teatro_actors.executor.scratch import Scratch
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Ran, Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.files import folder_entries
from teatro_core.util.project import is_within
from teatro_lib.checks import MAX_SECONDS, Check
from teatro_lib.git.program import Git
from teatro_lib.policy.paths import PROJECT_KEYS
from teatro_lib.toolkit.text import explain

MAX_NEIGHBOURS = 500
# The copy borrows the project's environment, which these would point at the copy or write to.
NO_INSTALLING = {b"UV_NO_SYNC": b"1", b"POETRY_VIRTUALENVS_CREATE": b"false", b"PYTHONDONTWRITEBYTECODE": b"1"}


class ProjectCopy(Copier):
    """It is made for one run, so it links to what is large, if the sandbox keeps that from being written."""

    def __init__(self, scratch: str, workspace: Workspace) -> None:
        super().__init__(os.path.join(scratch, os.path.basename(workspace.options.project)), workspace)
        self._may_link = _is_protected(workspace)
        self.is_secret = lambda path: path.endswith(PROJECT_KEYS)  # A check reads what it could read in the project.

    def fill(self, items: Iterable[listing.Item], since: float) -> None:
        """Ignored files that changed after the time `since` are left out."""
        os.mkdir(self.root)
        self.add_items(items, "link" if self._may_link else "copy", since)
        self._add_repository()
        for neighbour in folder_entries(os.path.dirname(self.project))[:MAX_NEIGHBOURS]:  # for `../library`
            if neighbour.path != self.project:
                os.symlink(neighbour.path, os.path.join(os.path.dirname(self.root), neighbour.name))

    def pass_over(self, secret: os.DirEntry[str]) -> None:
        """An empty one takes its place, which the sandbox hides as it does the real one."""
        place = self.root + secret.path.removeprefix(self.project)
        if secret.is_dir(follow_symlinks=False):
            os.mkdir(place)
        else:
            os.close(os.open(place, os.O_CREAT | os.O_EXCL, 0o600))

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

    async def run(self, check: Check, import_roots: list[str]) -> Ran:
        workspace, options = self.workspace, self.workspace.options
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

    def _add_repository(self) -> None:
        """Gives the copy the project's branches and index, for checks that ask git something."""
        environment, folder = self.workspace.variables, f"{self.root}/.git"
        with contextlib.suppress(TeatroError, OSError):
            original, copy = Git(self.project, environment), Git(self.root, environment, folder)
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
async def copy_of(
    workspace: Workspace, since: float = float("inf"), items: Iterable[listing.Item] = ()
) -> AsyncIterator[ProjectCopy]:
    """`items` are the project's, if the caller has just listed them."""
    scratch = Scratch(workspace.home, "copy")
    copy = ProjectCopy(scratch.path, workspace)
    items = items or listing.items(copy.project, workspace)
    filling = asyncio.ensure_future(asyncio.to_thread(copy.fill, items, since))
    try:
        try:
            await asyncio.shield(filling)
        except OSError as error:
            raise ToolError(*explain(error)) from None
        yield copy
    finally:
        filling.add_done_callback(lambda _: scratch.remove_soon())
