"""The hidden `role` tool, which the kernel calls when a phase of a plan begins."""

from teatro_actors.executor.tool import Tool, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output
from teatro_lib.skills.checklists import roles


class Role(Arguments, frozen=True):
    """Give a role's checklist, or nothing if there is no such role."""

    name: str


async def role(arguments: Role, workspace: Workspace) -> Output:
    return Output(text=text(roles(workspace.home, workspace.options.project).get(arguments.name.strip().lower(), "")))


TOOLS = (Tool("role", Role, "read", role, hidden=True, traits=("at_home",)),)
