"""Runs the tools that installed packages add. A package is imported at the first call of one of them."""

from typing import Any

from msgspec.structs import replace

from teatro_actors.executor.tool import Preview, Tool, ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_lib.packages import Entry
from teatro_lib.toolkit.functions import FunctionTool


def load(entry: Entry, spec: ToolSpec) -> Tool[Any]:
    try:
        function = FunctionTool(entry.load(), entry.name)
    except (Exception, SystemExit) as error:
        raise ToolError(entry.problem(f"{type(error).__name__}: {error}")) from None
    if function.spec.definition != spec.definition or function.spec.effect != spec.effect:
        raise ToolError(entry.problem("it has changed since it was loaded"))

    def real_paths(arguments: Any, workspace: Workspace) -> dict[str, Any]:
        given = {name: value for name in spec.paths if (value := getattr(arguments, name)) is not None}
        return {
            name: workspace.resolve(value) if isinstance(value, str) else list(map(workspace.resolve, value))
            for name, value in given.items()
        }

    async def preview(arguments: Any, workspace: Workspace) -> Preview:
        """A function that is not read-only may write each path that it is given."""
        values = real_paths(arguments, workspace).values()
        paths = tuple(path for value in values for path in ([value] if isinstance(value, str) else value))
        return Preview(Intent(reads=paths) if spec.effect == "read" else Intent(writes=paths))

    async def run(arguments: Any, workspace: Workspace) -> Output:
        resolved = replace(arguments, **real_paths(arguments, workspace))
        return await function.call(resolved, workspace.options, workspace.environment)

    return Tool(entry.name, function.arguments, spec.effect, run, preview, traits=spec.traits)
