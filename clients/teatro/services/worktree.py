"""`--worktree`: tasks work in a git worktree on a new branch, under the settings of the project itself."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from teatro.config.relocate import relocated
from teatro.config.resolved import Resolved
from teatro.sdk.operations import Operations
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_lib.git.changes import status
from teatro_lib.git.gaps import warnings_for_checkout
from teatro_lib.git.program import CACHES, Git, checkouts_folder

# Ignored files count as work, but for these, which a program makes again.


class Worktree(Operations):
    """Stands in for `origin`, a client's operations, whose tasks then run in the worktree. Making it runs git."""

    def __init__(self, origin: Operations) -> None:
        if origin.folder != origin.project and os.path.exists(origin.project + "/.git"):
            raise UsageError(
                f"This folder has no repository of its own: the one at {origin.project} only encloses it. "
                "Start there to use a worktree."
            )
        self.origin, self._git = origin, Git(origin.folder, origin.environment)
        self._start = self._git.commit()
        if not self._start:
            raise UsageError("A worktree starts from a commit, and this repository has none yet. Commit first.")
        name = os.urandom(4).hex()
        path = os.path.join(checkouts_folder("worktrees", origin.home, origin.project, origin.environment), name)
        self.branch = f"teatro/{name}"
        left_behind = " Your uncommitted changes are not in it." if status(self._git) else ""
        place = f"Working in {path}, on the branch {self.branch}.{left_behind}"
        self.greeting = " ".join([place, *warnings_for_checkout(self._git)])
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        self._git.run("worktree", "add", "--quiet", "-b", self.branch, path, self._start)
        super().__init__(path, origin.environment, origin.notify)

    def resolve(self, goal: str, arguments: Mapping[str, Any], tool: str = "") -> Resolved:
        """Settings, keys and trust are the project's, committed or not. Paths in them are carried over."""
        resolved = self.origin.resolve(goal, arguments, tool)
        options = relocated(resolved.options, self.project, self.folder)
        return replace(resolved, options=options, rejoin=False)

    def finish(self, in_use: bool = False) -> str:
        """Remove the worktree and its branch, unless they hold anything. Returns what to tell the user."""
        try:
            reason = "a task may still run in it" if in_use else self._holdings()
            if not reason:
                self._git.run("worktree", "remove", self.folder)  # never forced, so git checks once more
                self._git.attempt("update-ref", "-d", f"refs/heads/{self.branch}", self._start)
                return "Nothing changed in the worktree, so it is removed."
        except (TeatroError, OSError) as error:
            reason = str(error).rstrip(".")
        return f"The worktree is kept at {self.folder} (branch {self.branch}): {reason}."

    def _holdings(self) -> str:
        git = Git(self.folder, self.environment)
        visited = git.value("log", "--walk-reflogs", "--format=%H", "HEAD", "--").split()
        if {git.commit(), git.commit(f"refs/heads/{self.branch}") or self._start, *visited} != {self._start}:
            return "it has commits"
        entries = status(git, "--ignored=matching")
        if any(each.staged != "!" for each in entries):
            return "it has uncommitted changes"
        made = [each.path for each in entries if set(each.path.split("/")).isdisjoint(CACHES)]
        return f"it has ignored files, such as {made[0]}" if made else ""


@contextmanager
def in_worktree(origin: Operations, arguments: Mapping[str, Any], tell: Callable[[str], None]) -> Iterator[Worktree]:
    """For one task, which must have ended when the block does, unless `arguments` detach it."""
    if arguments.get("rejoin") or arguments.get("resume") is not None:
        raise UsageError("A new worktree has no session to rejoin. To go on in an earlier one, give its folder to -C.")
    worktree, in_use = Worktree(origin), True
    try:
        tell(worktree.greeting)
        yield worktree
        in_use = bool(arguments.get("detach"))
    except TeatroError:  # the task never started, or what follows it failed
        in_use = False
        raise
    finally:
        worktree.close()
        tell(worktree.finish(in_use))
