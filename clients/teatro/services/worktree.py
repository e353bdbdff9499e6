"""Makes and removes the git worktree of `--worktree`, whose tasks keep the project's own settings."""

import os
from collections.abc import Callable

from teatro.sdk.operations import Operations
from teatro.sdk.result import KeptWorktree
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_lib.git.changes import status
from teatro_lib.git.gaps import warnings_for_checkout
from teatro_lib.git.program import CACHES, Git, checkouts_folder


class Worktree:
    """Making one runs git. Tasks that its `operations` start work in it."""

    def __init__(self, origin: Operations) -> None:
        if origin.folder != origin.project and os.path.exists(origin.project + "/.git"):
            raise UsageError(
                f"This folder has no repository of its own: the one at {origin.project} only encloses it. "
                "Start there to use a worktree."
            )
        self._git = Git(origin.folder, origin.environment)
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
        self.operations = origin.in_worktree(path)

    def finish(self, in_use: bool, tell: Callable[[str], None]) -> KeptWorktree | None:
        """Removes the worktree and its branch, unless they hold anything, and tells the user which it did."""
        folder = self.operations.folder
        try:
            reason = "a task may still run in it" if in_use else self._reason_to_keep()
            if not reason:
                self._git.run("worktree", "remove", folder)  # It is never forced, so git checks once more.
                self._git.attempt("update-ref", "-d", f"refs/heads/{self.branch}", self._start)
                tell("Nothing changed in the worktree, so it is removed.")
                return None
        except (TeatroError, OSError) as error:
            reason = str(error).rstrip(".")
        tell(f"The worktree is kept at {folder} (branch {self.branch}): {reason}.")
        return KeptWorktree(folder=folder, branch=self.branch)

    def _reason_to_keep(self) -> str:
        """Says what work it holds. Ignored files count as work, except for caches."""
        git = Git(self.operations.folder, self.operations.environment)
        visited = git.value("log", "--walk-reflogs", "--format=%H", "HEAD", "--").split()
        if {git.commit(), git.commit(f"refs/heads/{self.branch}") or self._start, *visited} != {self._start}:
            return "it has commits"
        entries = status(git, "--ignored=matching")
        if any(each.staged != "!" for each in entries):
            return "it has uncommitted changes"
        made = [each.path for each in entries if set(each.path.split("/")).isdisjoint(CACHES)]
        return f"it has ignored files, such as {made[0]}" if made else ""
