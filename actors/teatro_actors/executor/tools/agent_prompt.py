"""The hidden tool that reads a custom subagent's prompt, when the model has called that subagent."""

from msgspec.structs import replace

from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.subagents import PROMPT_TOOL
from teatro_core.messages.tools import Arguments, Output
from teatro_core.runtime.errors import UsageError


class AgentPrompt(Arguments, frozen=True):
    """Give a custom subagent's prompt, and the skills that it starts with."""

    tool: str


async def agent_prompt(arguments: AgentPrompt, workspace: Workspace) -> Output:
    from teatro_actors.executor.skills import body_of
    from teatro_lib.other_agents.commands import with_variables
    from teatro_lib.other_agents.skill_files import all_skills, places_of
    from teatro_lib.other_agents.subagents import subagent_files
    from teatro_lib.policy.paths import hiding_pattern

    options = workspace.options
    places = places_of(workspace.home, options)
    files = subagent_files(places)
    if options.origin:  # The task's list was made there, and a worktree lacks the files that are not committed.
        files = subagent_files(replace(places, project=options.origin, folder=options.origin)) + files
    file = next((each for each in files if each.subagent and each.subagent.tool == arguments.tool), None)
    if file is None or hiding_pattern(file.entry.path, options):
        raise ToolError("This subagent's file is gone, blocked or broken, so it was not started.")
    parts, skills = [with_variables(file.document.body, file.entry, options.project)], all_skills(places)
    for name in file.document.items("skills"):
        skill = skills.get(name.lower()) or skills.get(f"{file.entry.name.partition(':')[0]}:{name.lower()}")
        try:
            if skill is None or hiding_pattern(skill.path, options):
                raise UsageError("There is no such skill.")
            parts.append(f"The skill {name}, at {skill.location}, is active:\n{body_of(skill, options.project)}")
        except UsageError as error:
            parts.append(f"The skill {name} is missing. {error}")
    return Output(text=text("\n\n".join(parts)))


TOOLS = (Tool(PROMPT_TOOL, AgentPrompt, "read", agent_prompt, hidden=True, traits=("at_home",)),)
