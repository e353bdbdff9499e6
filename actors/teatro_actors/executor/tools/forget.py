"""The hidden tool that drops the checkpoints of a session that is being deleted."""

from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.tool import Tool, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.checkpoints import FORGET_TOOL, ForgetCheckpoints
from teatro_core.messages.tools import Output


async def forget_checkpoints(arguments: ForgetCheckpoints, workspace: Workspace) -> Output:
    await activity.in_store(workspace, lambda tree: tree.store.forget(set(arguments.sessions)))
    return Output(text=text("Done."))


# It changes no file of the project, so it needs no checkpoint of its own and works in every mode.
TOOLS = (Tool(FORGET_TOOL, ForgetCheckpoints, "read", forget_checkpoints, hidden=True),)
