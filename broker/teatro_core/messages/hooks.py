"""The user's commands that run on task and tool events."""

from typing import Literal

from teatro_core.messages.base import Record
from teatro_core.messages.tools import Arguments

HookEvent = Literal["taskStart", "beforeTool", "afterTool", "taskEnd", "approvalAwaited", "beforeCompaction"]
HookCase = Literal[
    "",
    "startup",  # The task is the first of a new session.
    "resume",  # The task is the first since its session was closed.
    "asks",  # The gate would ask about the call.
    "succeeded",  # The call did.
    "failed",  # The call did.
    "again",  # An earlier answer of this task was sent back.
    "auto",  # The history has reached its budget.
    "manual",  # The user asked for the compaction.
]
HOOK_TOOL = "run_hooks"


class HookInput(Arguments, frozen=True):
    """Run the hooks for an event. The result's first line is stop, deny, error, ask, allow or pass."""

    event: HookEvent
    tool: str = ""
    arguments: str = ""
    text: str = ""
    cut: bool = False
    case: HookCase = ""
    call_id: str = ""


class ClaudeHook(Record, frozen=True, kw_only=True):
    """Marks a hook that speaks Claude Code's format. `event`, `matcher` and `condition`, its `if`, are as written.

    `folder` is its `CLAUDE_PROJECT_DIR`, relative to the project. It gets `variables` too.
    Without `may_allow`, its approval counts for nothing.
    """

    event: str
    matcher: str = ""
    condition: str = ""
    folder: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    is_async: bool = False
    may_allow: bool = True


class Hook(Record, frozen=True, kw_only=True):
    """`tools` are the names, which may hold `*`, of the tools whose calls it is for. Empty means all.

    `scripts` are the project's files that it runs, each with the digest that the user trusts.
    With `cases`, it runs at its event only in one of those.
    """

    event: HookEvent
    command: str
    tools: tuple[str, ...] = ()
    timeout_seconds: float = 30
    scripts: tuple[tuple[str, str], ...] = ()
    cases: tuple[HookCase, ...] = ()
    claude: ClaudeHook | None = None

    def concerns(self, event: HookEvent, tool: str = "", case: HookCase = "") -> bool:
        from fnmatch import fnmatchcase

        if self.cases and case not in self.cases:
            return False
        return event == self.event and (not tool or not self.tools or any(fnmatchcase(tool, t) for t in self.tools))
