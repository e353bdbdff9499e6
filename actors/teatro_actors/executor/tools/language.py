"""The tools that find and change symbols. Those with no `needs` can do part of their work with no server."""

from typing import Any

from teatro_actors.executor.language.arguments import FindDefinition, FindReferences, Outline, ReadLints, Refactor
from teatro_actors.executor.tool import Tool, lazy

TOOLS: tuple[Tool[Any], ...] = (
    Tool("find_definition", FindDefinition, "read", lazy("language.navigation", "find_definition")),
    Tool(
        "find_references",
        FindReferences,
        "read",
        lazy("language.navigation", "find_references"),
        needs=("language_server",),
    ),
    Tool("outline", Outline, "read", lazy("language.navigation", "outline")),
    Tool("read_lints", ReadLints, "read", lazy("language.diagnostics", "read_lints"), needs=("language_server",)),
    Tool(
        "refactor",
        Refactor,
        "write",
        lazy("language.refactor", "run"),
        lazy("language.refactor", "preview"),
        traits=("moves_code",),
    ),
    Tool("refactor_diff", Refactor, "read", lazy("language.refactor", "show_diff"), hidden=True),
)
