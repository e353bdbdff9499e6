"""What clients ask of the executor about a worktree's work, and the JSON that it answers with."""

from teatro_core.messages.base import Record
from teatro_core.messages.tools import Arguments
from teatro_core.messages.worktrees import Worktree

CHANGES_TOOL = "worktree_changes"
DIFF_TOOL = "worktree_diff"
UPDATE_TOOL = "update_worktree"
MERGE_TOOL = "merge_worktree"


class WorkRequest(Arguments, frozen=True):
    """One of the project's worktrees."""

    worktree: Worktree


class ChangedFile(Record, frozen=True):
    """`added` and `removed` count lines, and are 0 for a file that is binary or too large to read."""

    path: str
    added: int = 0
    removed: int = 0


class Changes(Record, frozen=True):
    """What a task has changed in its worktree, committed or not.

    In `weakened_tests` it removed or switched off tests. In `edited_tests` it changed tests or their setup otherwise.
    """

    files: tuple[ChangedFile, ...] = ()
    added: int = 0
    removed: int = 0
    edited_tests: tuple[str, ...] = ()
    weakened_tests: tuple[str, ...] = ()


class MergeStep(Record, frozen=True, kw_only=True):
    """How bringing the project's changes into a worktree ended, or bringing the worktree's into the project.

    `files` are those that the task changed, and `is_updated` says whether the worktree holds any of the project's.
    Of the conflicts, those in `marked` stand between markers in the worktree. The `unmarked` are not text, or are new.
    A `refusal` says why nothing can be merged. `notes` tell the user of work that a merge leaves behind.
    """

    files: tuple[str, ...] = ()
    is_updated: bool = False
    marked: tuple[str, ...] = ()
    unmarked: tuple[str, ...] = ()
    refusal: str = ""
    notes: tuple[str, ...] = ()
    is_undoable: bool = False
