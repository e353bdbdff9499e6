"""The `glob` tool."""

from teatro_actors.executor.files.programs import Programs, with_programs
from teatro_actors.executor.files.scope import Scope
from teatro_actors.executor.tool import Tool
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output
from teatro_lib.toolkit.spec import PathArgument


class Glob(Arguments, frozen=True):
    """Find files by name, such as *.py or src/**/*.{js,ts}."""

    pattern: str
    path: PathArgument = "."


async def glob(args: Glob, workspace: Workspace) -> Output:
    def find(programs: Programs) -> Output:
        scope = Scope(args.path, args.pattern, workspace, programs)
        return scope.list_paths(scope.files())

    return await with_programs(find, workspace)


TOOL = Tool("glob", Glob, "read", glob)
