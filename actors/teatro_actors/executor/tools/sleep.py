"""The `sleep` tool."""

from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.shell.bash import MAX_SECONDS, commands_of
from teatro_actors.executor.tool import Tool
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output


class Sleep(Arguments, frozen=True):
    """Wait. It ends early when a background job does, and shows its output: sleep long, and do not poll."""

    seconds: Annotated[float, Meta(ge=0, le=MAX_SECONDS)]


async def sleep(arguments: Sleep, workspace: Workspace) -> Output:
    return await commands_of(workspace).sleep(arguments.seconds, workspace)


TOOLS = (Tool("sleep", Sleep, "read", sleep, traits=("waits",)),)
