"""The tools that ask a language server."""

from typing import Any

from teatro_actors.executor.language.arguments import Line, Refactor
from teatro_actors.executor.tool import Preview, Tool
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output
from teatro_lib.toolkit.spec import PathArgument


class FindDefinition(Arguments, frozen=True):
    """Show where a symbol, such as total or Cart.total, is defined. path and line say where it is used."""

    symbol: str
    path: PathArgument = ""
    line: Line = 0


class FindReferences(Arguments, frozen=True):
    """List every use of a symbol, such as total or Cart.total. path and line choose among those of one name."""

    symbol: str
    path: PathArgument = ""
    line: Line = 0


class Outline(Arguments, frozen=True):
    """Show the line of each declaration in a source file."""

    path: PathArgument


class ReadLints(Arguments, frozen=True):
    """List a language server's errors and warnings for files or folders."""

    paths: list[PathArgument] = []


async def _find_definition(args: FindDefinition, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.navigation import find_definition

    return await find_definition(args.symbol, args.path, args.line, workspace)


async def _find_references(args: FindReferences, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.navigation import find_references

    return await find_references(args.symbol, args.path, args.line, workspace)


async def _outline(args: Outline, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.navigation import outline

    return await outline(args.path, workspace)


async def _read_lints(args: ReadLints, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.diagnostics import read_lints

    return await read_lints(args.paths, workspace)


async def _refactor(args: Refactor, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.refactor import run

    return await run(args, workspace)


async def _preview(args: Refactor, workspace: Workspace) -> Preview:
    from teatro_actors.executor.language.refactor import preview

    return await preview(args, workspace)


async def _refactor_diff(args: Refactor, workspace: Workspace) -> Output:
    from teatro_actors.executor.language.refactor import show_diff

    return await show_diff(args, workspace)


TOOLS: tuple[Tool[Any], ...] = (
    Tool("find_definition", FindDefinition, "read", _find_definition),
    Tool("find_references", FindReferences, "read", _find_references),
    Tool("outline", Outline, "read", _outline),
    Tool("read_lints", ReadLints, "read", _read_lints),
    Tool("refactor", Refactor, "write", _refactor, _preview, traits=("moves_code",)),
    Tool("refactor_diff", Refactor, "read", _refactor_diff, hidden=True),
)
