"""Shows plugins."""

from typing import TYPE_CHECKING

from teatro.render.views import Table
from teatro_core.util.wording import first_few
from teatro_lib.git.held import printable

if TYPE_CHECKING:
    from teatro.services.plugins.actions import PluginRow

MAX_LEFT_OUT = 5
PLUGINS: "Table[PluginRow]" = Table(
    {
        "NAME": lambda row: row.name,
        "VERSION": lambda row: row.contents.version,
        "SKILLS": lambda row: len(row.contents.skills),
        "COMMANDS": lambda row: len(row.contents.commands),
        "AGENTS": lambda row: len(row.contents.agents),
        "RUNS": lambda row: len(row.contents.runs),
        "FROM": lambda row: row.installed_from,
    },
    "No plugin is installed. Add one with `teatro plugins install`.",
)


def details(row: "PluginRow") -> str:
    """A plugin's own text cannot add lines, or move the cursor over them."""
    contents = row.contents
    parts = {"Skills": contents.skills, "Commands": contents.commands, "Subagents": contents.agents}
    lines = [f"{row.name} {contents.version}".strip(), *([f"  {contents.description}"] if contents.description else [])]
    lines += [f"  {label}: {', '.join(names)}" for label, names in parts.items() if names]
    if contents.runs:
        lines += ["  It would run these, in every project:", *(f"    {line}" for line in contents.runs)]
    else:
        lines.append("  It runs nothing by itself.")
    lines += [f"  Not used: {each.entry}. {each.reason}" for each in contents.skipped]
    if row.left_out:
        lines.append(f"  Left out, as links or submodules: {first_few(row.left_out, MAX_LEFT_OUT)}")
    return "\n".join(map(printable, lines))
