"""Maps the names of Claude Code's tools to Teatro's, and back. Teatro's names may hold `*`."""

import re
from fnmatch import fnmatchcase

from teatro_lib.mcp.config import slug

MCP = "mcp__"
SUBAGENT = "subagent_"
MAX_NAME_LENGTH = 64  # Providers refuse a longer name for a tool.
TOOLS: dict[str, tuple[str, ...]] = {
    "Bash": ("bash",),
    "Read": ("read_file", "read_multiple_files", "outline"),
    "Edit": ("edit_file", "apply_patch", "move_file", "delete_file", "refactor"),
    "Write": ("write_file", "scaffold_file", "apply_patch"),
    "NotebookEdit": ("edit_notebook",),
    "Grep": ("grep",),
    "Glob": ("glob", "list_directory"),
    "LSP": ("find_definition", "find_references", "read_lints"),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("web_search",),
    "Agent": (SUBAGENT + "*",),
    "Skill": ("skills",),
    "TodoWrite": ("plan",),
    "ExitPlanMode": ("exit_plan_mode",),
}
# These are earlier names, and tools that do a part of another's job.
SAME_AS = {
    "Task": "Agent",
    "MultiEdit": "Edit",
    "LS": "Glob",
    "NotebookRead": "Read",
    "SlashCommand": "Skill",
    **dict.fromkeys(("TodoRead", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet"), "TodoWrite"),
}
# Teatro has a pair of these for each server, so hooks know them by the names of MCP tools.
RESOURCE_TOOLS = {"ListMcpResourcesTool": ("*__list_resources",), "ReadMcpResourceTool": ("*__read_resource",)}
# These jobs are parts of `toolbox`, `message` and `bash` that never ask, so there is nothing to grant.
NEED_NO_GRANT = ("ToolSearch", "AskUserQuestion", "BashOutput", "KillBash", "KillShell")
BUILT_IN_AGENTS = {"Explore": "research", "general-purpose": "general"}


def split_rule(text: str) -> tuple[str, str]:
    """Splits `Bash(git *)` into the tool and its specifier. The tool is empty if the text has no such form."""
    match = re.fullmatch(r"(?s)([^\s()]+)(?:\((.*)\))?", text.strip())
    return (match[1], re.sub(r"\\([()])", r"\1", match[2] or "")) if match else ("", "")


def own_tools(name: str) -> tuple[str, ...]:
    """Returns Teatro's tools for a name such as `Edit`, `Web*` or `mcp__github`, or none if it has no such tool."""
    if name == "*":
        return ("*",)
    if name.startswith(MCP):
        server, _, tool = name.removeprefix(MCP).partition("__")
        return (f"{server if '*' in server else slug(server)}__{tool or '*'}",)
    if "*" not in name:
        return RESOURCE_TOOLS.get(name) or TOOLS.get(SAME_AS.get(name, name), ())
    found = tuple(own for known, tools in TOOLS.items() if fnmatchcase(known, name) for own in tools)
    return (*found, "*__*") if name.endswith("*") and fnmatchcase(MCP, name) else found


def own_subagent(agent: str) -> str:
    return subagent_tool(BUILT_IN_AGENTS.get(agent, agent))


def subagent_tool(name: str) -> str:
    return (SUBAGENT + re.sub("[^a-z0-9-]+", "_", name.lower()).strip("_"))[:MAX_NAME_LENGTH]


def claude_name(tool: str) -> str:
    """A tool that Claude Code lacks keeps its own name."""
    if "__" in tool:
        return MCP + tool
    return next((name for name, tools in TOOLS.items() if any(fnmatchcase(tool, own) for own in tools)), tool)


def claude_agent(tool: str) -> str:
    """Returns the type of agent that a subagent's tool stands for."""
    name = tool.removeprefix(SUBAGENT)
    return next((agent for agent, own in BUILT_IN_AGENTS.items() if own == name), name)
