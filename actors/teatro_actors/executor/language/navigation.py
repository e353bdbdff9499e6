"""Definitions, references and outlines, as lines of the files."""

import asyncio
from functools import partial

from teatro_actors.executor import syntax
from teatro_actors.executor.files import outline as outlines
from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.programs import Programs, with_programs
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language import pool, symbols
from teatro_actors.executor.language.arguments import FindDefinition, FindReferences, Outline
from teatro_actors.executor.language.catalogue import language_of, usable
from teatro_actors.executor.language.protocol import Location, at, path_of, shaped
from teatro_actors.executor.language.source import Source, load_all
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Output

MAX_LINES = 200


async def find_definition(args: FindDefinition, workspace: Workspace) -> Output:
    """Only a server can follow a use to what it means. A name alone is looked up in the syntax."""
    language = language_of(args.path)
    if not (language and usable(language, workspace)):
        return await with_programs(partial(_defining_lines, args, workspace), workspace)
    found: list[Location] = []
    for spot in await symbols.find(args.symbol, args.path, args.line, workspace):
        async with pool.using(spot.language, workspace) as server:
            server.show(spot.source)
            found += await symbols.definitions(server, spot.source, spot.position)
    return await _quote(found, workspace)


async def find_references(args: FindReferences, workspace: Workspace) -> Output:
    spot = await symbols.find_one(args.symbol, args.path, args.line, workspace)
    sources = await symbols.mentioning(symbols.last_name(args.symbol), spot.language, workspace)
    async with pool.using(spot.language, workspace) as server:
        server.show(*sources, spot.source)
        asked = at(spot.source.path, spot.position) | {"context": {"includeDeclaration": True}}
        found = shaped(await server.request("textDocument/references", asked) or [], list[Location])
    return await _quote(found, workspace)


async def outline(args: Outline, workspace: Workspace) -> Output:
    return await asyncio.to_thread(_outline, real(args.path, workspace), workspace)


def _outline(path: str, workspace: Workspace) -> Output:
    data = store_of(workspace).read(path)
    if data is None:
        raise ToolError(f"{shown(path, workspace)} does not exist.")
    if not syntax.language_of(path):
        raise ToolError(f"Outlines are known for {outlines.KNOWN_LANGUAGES}. Read the file.")
    if found := syntax.definitions(path, readable(data)):
        return Output(text=outlines.outline(path, data, found, workspace.output_limit))
    return Output(text=text("The file declares nothing, or is too large to parse.\n"))


def _defining_lines(args: FindDefinition, workspace: Workspace, programs: Programs) -> Output:
    """The file that uses the symbol is the likeliest to define it."""
    symbols.last_name(args.symbol)
    if args.line and not args.path:
        raise ToolError("A line needs the file that it is in.")
    files, note = outlines.search(workspace.options.project, [args.symbol], workspace, programs)
    files = [file for file in files if file.path == real(args.path, workspace)] or files
    if not files:
        raise ToolError(f"No declaration of {args.symbol} was found. Search with grep.\n{note}")
    sources = {file.path: Source(file.path, file.data) for file in files}
    places = [(file.path, each.line - 1) for file in files for each in file.definitions]
    return Output(text=text(*_lines(places, sources, workspace), _more(len(places), workspace), note))


async def _quote(found: list[Location], workspace: Workspace) -> Output:
    places = sorted({(path_of(location.uri), location.range.start.line) for location in found})
    loaded = await asyncio.to_thread(load_all, list(dict.fromkeys(path for path, _ in places)), workspace)
    sources = {source.path: source for source in loaded}
    visible = [(path, line) for path, line in places if path in sources]
    parts = _lines(visible, sources, workspace)
    if len(visible) < len(places):
        parts.append("[Places outside the project, or in hidden or very large files, are left out.]\n")
    return Output(text=text(*(parts or ["The language server found none.\n"]), _more(len(visible), workspace)))


def _lines(places: list[tuple[str, int]], sources: dict[str, Source], workspace: Workspace) -> list[str | Excerpt]:
    parts: list[str | Excerpt] = []
    last = ""
    for path, line in places[: _room(workspace)]:
        if path != last:
            parts.append(shown(path, workspace) + "\n")
        parts += sources[path].quote(line), "\n"
        last = path
    return parts


def _room(workspace: Workspace) -> int:
    return min(MAX_LINES, workspace.output_limit // 200)


def _more(count: int, workspace: Workspace) -> str:
    return f"[{count - _room(workspace)} more lines are not shown.]\n" if count > _room(workspace) else ""
