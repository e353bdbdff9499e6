"""The tools that ask a language server."""

from typing import Any

from teatro_actors.executor.language.arguments import FindDefinition, FindReferences, Outline, ReadLints, Refactor
from teatro_actors.executor.tool import Tool, lazy

TOOLS: tuple[Tool[Any], ...] = (
    Tool("find_definition", FindDefinition, "read", lazy("language.navigation", "find_definition")),
    Tool("find_references", FindReferences, "read", lazy("language.navigation", "find_references")),
    Tool("outline", Outline, "read", lazy("language.navigation", "outline")),
    Tool("read_lints", ReadLints, "read", lazy("language.diagnostics", "read_lints")),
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
