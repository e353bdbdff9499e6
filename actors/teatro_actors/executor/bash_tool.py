"""The `bash` tool, which runs a command or one of the project's checks."""

import time

from teatro_actors.executor.shell.bash import Bash, commands_of
from teatro_actors.executor.tool import Tool, ToolError
from teatro_actors.executor.workspace import FailedTests, Ran, Workspace
from teatro_core.messages.tools import Output

CANNOT_RUN = (126, 127)


async def _bash(arguments: Bash, workspace: Workspace) -> Output:
    if arguments.check:
        from teatro_actors.executor.quality import automatic

        if arguments.check.line(workspace.folder) != arguments.command:  # the gate has judged only the command
            raise ToolError("Nothing ran: the check is not the command.")
        return await automatic.run(arguments.check, workspace)
    folder, began = workspace.folder, time.monotonic()
    output = await commands_of(workspace).bash(arguments, workspace)
    if workspace.failed_output and _may_repeat_tests(output, workspace):
        from teatro_actors.executor.quality.runner_lines import as_check

        if check := as_check(arguments.command, folder, workspace.options.features.checks.get("test", "")):
            ran = Ran(output.exit_code, output.text, workspace.failed_output)
            workspace.failed_tests.append(FailedTests(check, ran, time.monotonic() - began))
    return output


def _may_repeat_tests(output: Output, workspace: Workspace) -> bool:
    """Failures are dated by a second run that nobody asked for, so this goes with the automatic checks."""
    options = workspace.options
    is_checked = options.features.auto_checks and options.mode == "agent" and not (options.lean or options.direct)
    return is_checked and not workspace.unconfined and output.exit_code not in CANNOT_RUN


TOOL = Tool("bash", Bash, "execute", _bash, traits=("shell",))
