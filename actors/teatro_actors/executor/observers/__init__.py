"""Work that goes with every task, such as checkpoints. Each module here offers `OBSERVER`, and is found by being here.

These modules load before a task's first request, so they import what is heavy only when they need it.
"""

from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.runtime.home import Home


class Observer:
    """All of these run on the executor's loop. After a restart, calls can come for a task that was never prepared."""

    def task_prepared(self, home: Home, context: TaskContext) -> None:
        """The task is about to ask its model. This may be called more than once."""

    async def before_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> None:
        """The call waits for this."""

    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        """May add to the call's result."""
        return output

    def task_ended(self, home: Home, context: TaskContext, end: EndTask) -> None:
        """However it ended."""

    def close(self) -> None:
        """The executor is about to exit."""
