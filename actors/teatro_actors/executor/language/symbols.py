"""From a name, as a person or a model gives it, to a place that a server understands."""

import asyncio
import re
from collections.abc import Iterator
from typing import NamedTuple

from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.language import pool, search
from teatro_actors.executor.language.catalogue import LANGUAGES, Language, language_of
from teatro_actors.executor.language.protocol import Location, Position, Symbol, at, path_of, shaped
from teatro_actors.executor.language.server import Server
from teatro_actors.executor.language.source import Source, load, load_all, word
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace

MAX_FILES = 1000
MAX_CANDIDATES = 30
IDENTIFIER = r"#?(?:[^\W\d]|\$)[\w$]*"


class Spot(NamedTuple):
    """Where a name stands. `siblings` are the names that are declared beside it."""

    language: Language
    source: Source
    position: Position
    label: str = ""
    siblings: tuple[str, ...] = ()


def source_at(path: str, workspace: Workspace) -> tuple[Source, Language]:
    source = load(real(path, workspace), workspace)
    if source.data is None:
        raise ToolError(f"{shown(source.path, workspace)} does not exist.")
    if language := language_of(source.path):
        return source, language
    known = ", ".join(ending for each in LANGUAGES for ending in each.kinds)
    raise ToolError(f"No language server is known for {shown(source.path, workspace)}. There are some for {known}.")


def last_name(symbol: str) -> str:
    if not re.fullmatch(rf"(?:{IDENTIFIER}\.)*{IDENTIFIER}", symbol):
        raise ToolError("Give a symbol by its name, such as total or Cart.total.")
    return symbol.rpartition(".")[2]


async def mentioning(name: str, language: Language, workspace: Workspace) -> list[Source]:
    """A server looks only at the projects of files that are open, so these are opened before it is asked."""
    paths = await search.files(workspace.options.project, (*language.kinds,), workspace, MAX_FILES + 1, name)
    if len(paths) > MAX_FILES:
        raise ToolError(f"Over {MAX_FILES} files mention {name}, which is more than this tool takes.")
    return await asyncio.to_thread(load_all, paths, workspace)


async def definitions(server: Server, source: Source, position: Position) -> list[Location]:
    found = await server.request("textDocument/definition", at(source.path, position)) or []
    return shaped(found if isinstance(found, list) else [found], list[Location])


async def find(symbol: str, path: str, line: int, workspace: Workspace) -> list[Spot]:
    """The symbol's declarations, in `path` and on `line` if given. Where there is none, a use of it serves."""
    name = last_name(symbol)
    if line and not path:
        raise ToolError("A line needs the file that it is in.")
    spots: list[Spot] = []
    if not path:
        for language in LANGUAGES:
            if sources := await mentioning(name, language, workspace):
                spots += await _declared(symbol, sources, language, workspace)
        if not spots:
            raise ToolError(f"No declaration of {symbol} was found. Name a file and a line where it is used.")
        return spots
    source, language = source_at(path, workspace)
    declared = await _declared(symbol, [source], language, workspace)
    if spots := [spot for spot in declared if line in (0, spot.position.line + 1)]:
        return spots
    seen = set()
    async with pool.using(language, workspace) as server:
        server.show(source)
        for use in re.finditer(word(name), source.text):
            position = source.position(use.start())
            if line in (0, position.line + 1):
                found = frozenset(await definitions(server, source, position))
                if found and found not in seen:
                    seen.add(found)
                    spots.append(Spot(language, source, position, f"use of {name}, column {position.character + 1}"))
    if not spots:
        raise ToolError(
            f"{symbol} was not found in {shown(source.path, workspace)}{f' on line {line}' if line else ''}."
        )
    return spots


async def find_one(symbol: str, path: str, line: int, workspace: Workspace) -> Spot:
    spots = await find(symbol, path, line, workspace)
    if len(spots) > 1:
        rows = [f"{shown(s.source.path, workspace)}:{s.position.line + 1}: {s.label}\n" for s in spots]
        advice = f"{symbol} could be any of these {len(spots)}. Choose one by its longer name, or its file and line.\n"
        raise ToolError(advice, *rows[:MAX_CANDIDATES])
    return spots[0]


async def _declared(symbol: str, sources: list[Source], language: Language, workspace: Workspace) -> list[Spot]:
    """Outlines also hold imported names and repeated declarations, which lead to one definition."""
    spots: list[Spot] = []
    seen: set[tuple[str, Position]] = set()
    async with pool.using(language, workspace) as server:
        server.show(*sources)
        for source in sources:
            for name, each, siblings in _walk(await server.symbols(source), ""):
                if not f".{name}".endswith(f".{symbol}"):
                    continue
                position = name_position(source, each)
                origins = {(path_of(o.uri), o.range.start) for o in await definitions(server, source, position)}
                is_import = origins and all(path != source.path for path, _ in origins)
                if not is_import and seen.isdisjoint(origins):
                    seen |= origins
                    beside = tuple(sibling.name for sibling in siblings)
                    spots.append(Spot(language, source, position, f"{each.kind_name} {name}", beside))
    return spots


def name_position(source: Source, symbol: Symbol) -> Position:
    """For an overload, some servers select the whole declaration."""
    found = re.search(word(symbol.name), source.span(symbol.selection_range))
    return source.position(source.offset(symbol.selection_range.start) + (found.start() if found else 0))


def _walk(symbols: list[Symbol], prefix: str) -> Iterator[tuple[str, Symbol, list[Symbol]]]:
    for symbol in sorted(symbols, key=lambda each: each.range):
        yield prefix + symbol.name, symbol, symbols
        if re.fullmatch(IDENTIFIER, symbol.name):  # others are named after source text, which may hold a secret
            yield from _walk(symbol.children or [], f"{prefix}{symbol.name}.")
        else:
            yield from _walk(symbol.children or [], prefix)
