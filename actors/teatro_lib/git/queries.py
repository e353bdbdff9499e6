"""What clients ask of the executor's hidden `git_*` tools, and the JSON that those answer with."""

from teatro_core.messages.base import Record
from teatro_core.messages.tools import Arguments

REVIEW_DIFF_TOOL = "git_review_diff"
PATCH_PROBLEMS_TOOL = "git_patch_problems"
BRANCH_STATE_TOOL = "git_branch_state"


class ReviewDiff(Arguments, frozen=True):
    """Give a `DiffNotes` on one line, then the work tree's diff from the merge base with `base`, or from HEAD.

    With `piped_names`, the files of a diff that the client already has, only say which of those are secret paths.
    """

    base: str | None = None
    piped_names: tuple[str, ...] | None = None


class DiffNotes(Record, frozen=True):
    """`warnings` say in what way the diff is incomplete or misleading."""

    secret_paths: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class PatchProblems(Arguments, frozen=True):
    """List, one a line, what must not be shipped in the lines added since the commit `base`, or since HEAD."""

    base: str | None = None


class DescribeBranch(Arguments, frozen=True):
    """Give a `BranchState`. With `before_task`, fail unless a pull request could be opened for this branch."""

    before_task: bool = False


class BranchState(Record, frozen=True):
    """`address_digest` stands for the remote's push addresses, which may hold a password."""

    branch: str
    commit: str
    remote: str
    address_digest: str
    first_uncommitted: str = ""
