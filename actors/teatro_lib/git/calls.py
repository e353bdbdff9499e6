"""The arguments of the `git_*` tools, and the command that each call stands for.

The gate judges that command and the executor runs it, so the two cannot differ.
"""

from abc import abstractmethod
from typing import Annotated, Literal

from msgspec import Meta

from teatro_core.messages.tools import Arguments, Trait
from teatro_lib.toolkit.spec import PathArgument, UnlistedFlag

# Git would take a leading `-` for an option, and `+` or `:` for a forced push, a deletion or a file's content.
Name = Annotated[str, Meta(pattern=r"^[^-+:\s][^:\s]*$")]
Paths = Annotated[tuple[PathArgument, ...], Meta(min_length=1)]


class GitCall(Arguments, frozen=True):
    @abstractmethod
    def words(self) -> list[str]:
        """What follows `git` on the command line."""


def _paths(paths: tuple[str, ...]) -> list[str]:
    return ["./" + path if path.startswith(("-", ":")) else path for path in paths]


def _given(*words: str | bool | None) -> list[str]:
    return [word for word in words if word and isinstance(word, str)]


class Status(GitCall, frozen=True):
    """The branch, and the staged, unstaged and untracked files."""

    def words(self) -> list[str]:
        return ["git", "status"]


class Diff(GitCall, frozen=True):
    """Staged, unstaged and untracked changes as patches. `staged`: only those. `base`: all that differs from a
    commit."""

    paths: tuple[PathArgument, ...] = ()
    staged: bool = False
    base: Name | None = None

    def words(self) -> list[str]:
        return _given("git", "diff", self.staged and "--staged", self.base, *_paths(self.paths))


class Log(GitCall, frozen=True):
    """The latest commits of a revision or a range, or those that touched `paths`."""

    revision: Name | None = None
    paths: tuple[PathArgument, ...] = ()
    count: Annotated[int, Meta(ge=1, le=500)] = 20

    def words(self) -> list[str]:
        return _given("git", "log", self.revision, *_paths(self.paths))


class Add(GitCall, frozen=True):
    """Stage files or folders. Names are literal, not globs."""

    paths: Paths

    def words(self) -> list[str]:
        return ["git", "add", *_paths(self.paths)]


class Commit(GitCall, frozen=True):
    """Commit what is staged. The repository's hooks run."""

    message: Annotated[str, Meta(min_length=1)]

    def words(self) -> list[str]:
        return ["git", "commit", "-m", self.message]


class Push(GitCall, frozen=True):
    """Push a branch, by default the current one, and track it. `force` is --force-with-lease."""

    remote: Name = "origin"
    branch: Name = "HEAD"
    force: bool = False
    same_name: UnlistedFlag = False  # no setting may send the branch to one of another name

    def words(self) -> list[str]:
        return _given("git", "push", self.force and "--force-with-lease", self.remote, self.branch, "--set-upstream")


class CreateBranch(GitCall, frozen=True):
    """Create a branch at `start`, by default here, and switch to it."""

    name: Name
    start: Name | None = None

    def words(self) -> list[str]:
        return _given("git", "switch", "-c", self.name, self.start)


class Restore(GitCall, frozen=True):
    """Discard the unstaged changes of files, or take their content from the commit `source`. `staged` only
    unstages."""

    paths: Paths
    staged: bool = False
    source: Name | None = None

    def words(self) -> list[str]:
        source = self.source and f"--source={self.source}"
        return _given("git", "restore", self.staged and "--staged", source) + _paths(self.paths)


class CreatePullRequest(GitCall, frozen=True):
    """Open a GitHub pull request for the current branch. Call git_push first. With no title, the commits give the
    title and body."""

    title: str = ""
    body: str = ""
    base: Name | None = None
    draft: bool = False

    def words(self) -> list[str]:
        options = _given(self.base and f"--base={self.base}", self.draft and "--draft")
        if not self.title:
            return _given("gh", "pr", "create", *options, "--fill", self.body and f"--body={self.body}")
        return ["gh", "pr", "create", *options, f"--title={self.title}", f"--body={self.body}"]


class Merge(GitCall, frozen=True):
    """Merge a branch into the current one, or `abort` a merge that met conflicts."""

    branch: Name | None = None
    abort: bool = False

    def __post_init__(self) -> None:
        if self.abort == bool(self.branch):
            raise ValueError("give either branch or abort")

    def words(self) -> list[str]:
        return ["git", "merge", self.branch or "--abort"]


class CherryPick(GitCall, frozen=True):
    """Apply commits to the current branch. After a conflict, `then` continues or aborts."""

    commits: tuple[Name, ...] = ()
    then: Literal["continue", "abort"] | None = None

    def __post_init__(self) -> None:
        if bool(self.commits) == bool(self.then):
            raise ValueError("give either commits or then")

    def words(self) -> list[str]:
        return ["git", "cherry-pick", *(self.commits or [f"--{self.then}"])]


class Stash(GitCall, frozen=True):
    """Put changes aside or bring them back. `message` and `untracked` are for push, `index` for apply, pop and
    drop."""

    action: Literal["push", "list", "apply", "pop", "drop"]
    message: str = ""
    untracked: bool = False
    index: Annotated[int, Meta(ge=0)] = 0

    def words(self) -> list[str]:
        if self.action == "push":
            options = (self.untracked and "--include-untracked", self.message and f"--message={self.message}")
            return _given("git", "stash", "push", *options)
        return _given("git", "stash", self.action, self.action != "list" and f"stash@{{{self.index}}}")


READING: dict[str, type[GitCall]] = {"git_status": Status, "git_diff": Diff, "git_log": Log}
ACTING: dict[str, type[GitCall]] = {
    "git_add": Add,
    "git_commit": Commit,
    "git_push": Push,
    "git_create_branch": CreateBranch,
    "git_restore": Restore,
    "git_create_pr": CreatePullRequest,
    "git_merge": Merge,
    "git_stash": Stash,
    "git_cherry_pick": CherryPick,
}


def traits_of(tool: str) -> tuple[Trait, ...]:
    """Every tool that uses the repository runs at home."""
    if ACTING.get(tool) in (Push, CreatePullRequest):
        return ("at_home", "git", "publishes")
    return ("at_home", "git") if tool in READING or tool in ACTING else ("at_home",)
