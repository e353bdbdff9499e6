"""Tells the user, with the next result, that what a command's children printed after its end was dropped."""

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, ToolSpec


class LateOutput(Observer):
    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        if workspace.commands:
            commands_of(workspace).warn_of_late_output(workspace)
        return output


OBSERVER = LateOutput()
