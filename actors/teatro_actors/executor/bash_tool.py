"""The `bash` tool, which runs a command or one of the project's checks."""

from teatro_actors.executor.shell.bash import Bash, commands_of
from teatro_actors.executor.tool import Tool, ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output


async def _bash(arguments: Bash, workspace: Workspace) -> Output:
    if arguments.check:
        from teatro_actors.executor.quality import automatic

        if arguments.check.line(workspace.folder) != arguments.command:  # the gate has judged only the command
            raise ToolError("Nothing ran: the check is not the command.")
        return await automatic.run(arguments.check, workspace)
    return await commands_of(workspace).bash(arguments, workspace)


TOOL = Tool("bash", Bash, "execute", _bash, traits=("shell",))
