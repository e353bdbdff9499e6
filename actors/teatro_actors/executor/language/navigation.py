"""Definitions, references and outlines, as lines of the files."""

import asyncio
from collections.abc import Iterator

from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.language import pool, symbols
from teatro_actors.executor.language.arguments import FindDefinition, FindReferences, Outline
from teatro_actors.executor.language.protocol import Location, Symbol, at, path_of, shaped
from teatro_actors.executor.language.source import load_all
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Output

MAX_LINES = 200


async def find_definition(args: FindDefinition, workspace: Workspace) -> Output:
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
    source, language = symbols.source_at(args.path, workspace)
    async with pool.using(language, workspace) as server:
        declared = await server.symbols(source)
    ends: dict[int, int] = {}
    for start, end in _spans(declared):
        ends.setdefault(start, end)
    parts: list[str | Excerpt] = []
    for start, end in sorted(ends.items())[: _room(workspace)]:
        parts += source.quote(start), f" [to line {end + 1}]\n" if end > start else "\n"
    return Output(text=text(*(parts or ["The file declares nothing.\n"]), _more(len(ends), workspace)))


def _spans(declared: list[Symbol]) -> Iterator[tuple[int, int]]:
    for symbol in declared:
        yield symbol.selection_range.start.line, symbol.range.end.line
        if symbol.kind_name not in symbols.ROUTINES:
            yield from _spans(symbol.children or [])


async def _quote(found: list[Location], workspace: Workspace) -> Output:
    places = sorted({(path_of(location.uri), location.range.start.line) for location in found})
    loaded = await asyncio.to_thread(load_all, list(dict.fromkeys(path for path, _ in places)), workspace)
    sources = {source.path: source for source in loaded}
    visible = [(path, line) for path, line in places if path in sources]
    parts: list[str | Excerpt] = []
    last = ""
    for path, line in visible[: _room(workspace)]:
        if path != last:
            parts.append(shown(path, workspace) + "\n")
        parts += sources[path].quote(line), "\n"
        last = path
    if len(visible) < len(places):
        parts.append("[Places outside the project, or in hidden or very large files, are left out.]\n")
    return Output(text=text(*(parts or ["The language server found none.\n"]), _more(len(visible), workspace)))


def _room(workspace: Workspace) -> int:
    return min(MAX_LINES, workspace.output_limit // 200)


def _more(count: int, workspace: Workspace) -> str:
    return f"[{count - _room(workspace)} more lines are not shown.]\n" if count > _room(workspace) else ""
