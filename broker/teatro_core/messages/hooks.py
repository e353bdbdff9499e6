"""The user's commands that run on task and tool events."""

from typing import Literal

from teatro_core.messages.base import Record

HookEvent = Literal["taskStart", "beforeTool", "afterTool", "taskEnd"]
HOOK_TOOL = "run_hooks"


class Hook(Record, frozen=True, kw_only=True):
    """`tools` are the names, which may hold `*`, of the tools whose calls it is for. Empty means all.

    `scripts` are the project's files that it runs, each with the digest that the user trusts.
    """

    event: HookEvent
    command: str
    tools: tuple[str, ...] = ()
    timeout_seconds: float = 30
    scripts: tuple[tuple[str, str], ...] = ()

    def concerns(self, event: HookEvent, tool: str = "") -> bool:
        from fnmatch import fnmatchcase

        return event == self.event and (not tool or not self.tools or any(fnmatchcase(tool, t) for t in self.tools))
