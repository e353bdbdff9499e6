"""Refactorings, worked out by a server or from Python's syntax, and applied like any other change to files."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language import diagnostics, gaps, interface, pool, search, symbols
from teatro_actors.executor.language.arguments import Refactor
from teatro_actors.executor.language.catalogue import TYPESCRIPT, language_of
from teatro_actors.executor.language.protocol import Range, Symbol, TextEdit, WorkspaceEdit, at, shaped
from teatro_actors.executor.language.python import interface as python_interface
from teatro_actors.executor.language.python.imports import Layout
from teatro_actors.executor.language.python.moving import Move
from teatro_actors.executor.language.server import Server, tsserver_range
from teatro_actors.executor.language.source import Source, is_visible, load, load_all, word
from teatro_actors.executor.tool import Preview, Tool, ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output

MAX_VERIFIED = 50

Edits = dict[str, list[TextEdit]]
Pair = tuple[Source, Source]  # before and after


class _Latest:
    """A session's latest preview, so that a call applies the very plan that was checked against its approval."""

    call: tuple[Refactor, str, Tool[Refactor]] | None = None


async def preview(args: Refactor, workspace: Workspace) -> Preview:
    try:
        tool = await _planned(args, workspace)
    except ToolError as error:
        return Preview(Intent(), failure=error.text)
    workspace.state(_Latest).call = args, workspace.task, tool
    assert tool.preview
    return await tool.preview(args, workspace)


async def run(args: Refactor, workspace: Workspace) -> Output:
    latest = workspace.state(_Latest)
    call, latest.call = latest.call, None
    tool = call[2] if call and call[:2] == (args, workspace.task) else await _planned(args, workspace)
    return await tool.run(args, workspace)


async def show_diff(args: Refactor, workspace: Workspace) -> Output:
    seen = await preview(args, workspace)
    return Output(text=seen.failure or seen.diff, error=bool(seen.failure))


async def _planned(args: Refactor, workspace: Workspace) -> Tool[Refactor]:
    pairs, summary = await {"rename": _rename, "move": _move, "extract": _extract}[args.action](args, workspace)
    changes = [Write(old.path, old.data, new.data) for old, new in pairs]
    names = "".join(f"\n{shown(change.path, workspace)}" for change in changes[:MAX_VERIFIED])

    def plan(args: Refactor, workspace: Workspace) -> Plan:
        if any(store_of(workspace).read(change.path) != change.before for change in changes):
            raise ToolError("Nothing was done: a file changed while the refactoring was worked out. Try again.")
        return Plan([*changes], f"{summary} Files changed: {len(changes)}.{names}")

    return writing_tool("refactor", Refactor, lambda args, workspace: [change.path for change in changes], plan)


async def _rename(args: Refactor, workspace: Workspace) -> tuple[list[Pair], str]:
    old = symbols.last_name(args.symbol)
    if not re.fullmatch(symbols.IDENTIFIER, args.to) or args.to == old:
        raise ToolError("The new name must be one identifier, and differ from the old one.")
    spot = await symbols.find_one(args.symbol, args.path, args.line, workspace)
    if args.to in spot.siblings:
        raise ToolError(f"{args.to} is already declared beside {old} in {shown(spot.source.path, workspace)}.")
    sources = [*await symbols.mentioning(old, spot.language, workspace), spot.source]
    await gaps.warn_of_unsearched(old, spot.language, workspace)
    async with pool.using(spot.language, workspace) as server:

        async def ask() -> Edits:
            asked = at(spot.source.path, spot.position) | {"newName": args.to}
            return shaped(await server.request("textDocument/rename", asked) or {}, WorkspaceEdit).by_path()

        return await _worked_out(server, sources, ask, workspace), f"Renamed {old} to {args.to}."


async def _move(args: Refactor, workspace: Workspace) -> tuple[list[Pair], str]:
    source = _declaring_file(args, workspace)
    target = load(real(args.to or source.path, workspace), workspace)
    if source.path.endswith(".py"):
        pairs = await _move_python(args.symbol, source, target, workspace)
        return pairs, f"Moved {args.symbol} to {shown(target.path, workspace)}."
    if target.path == source.path or language_of(target.path) is not TYPESCRIPT:
        raise ToolError("Name another TypeScript or JavaScript file to move it to.")
    sources = await symbols.mentioning(symbols.last_name(args.symbol), TYPESCRIPT, workspace)
    await gaps.warn_of_unsearched(symbols.last_name(args.symbol), TYPESCRIPT, workspace)
    forwarding = await _forwarding(args.symbol, source, target, workspace)
    async with pool.using(TYPESCRIPT, workspace, needs_tsserver=True) as server:
        declared = await _top_level(server, source, args.symbol, workspace)
        if target.data is not None and any(each.name == args.symbol for each in await server.symbols(target)):
            raise ToolError(f"{shown(target.path, workspace)} already declares {args.symbol}.")
        start, end = min(each.range.start for each in declared), max(each.range.end for each in declared)
        request: dict[str, Any] = {
            "file": source.path,
            "refactor": "Move to file",
            "action": "Move to file",
            "startLine": start.line + 1,
            "startOffset": start.character + 1,
            "endLine": end.line + 1,
            "endOffset": end.character + 1,
            "interactiveRefactorArguments": {"targetFile": target.path},
        }
        between = [each.name for each in await server.symbols(source) if start <= each.range.start < end]
        if set(between) != {args.symbol}:
            raise ToolError(f"Other declarations stand between those of {args.symbol}. Put these together first.")

        async def ask() -> Edits:
            answer = await server.ask_tsserver("getEditsForRefactor", request)
            edits = {
                real(file["fileName"], workspace): [
                    TextEdit(tsserver_range(change), change["newText"]) for change in file["textChanges"]
                ]
                for file in answer["edits"]
            }
            if target.path in edits:
                edits[target.path] = [_without_own_import(edit, target) for edit in edits[target.path]]
            if forwarding and source.path in edits:
                last = source.position(len(source.text))
                edits[source.path].append(TextEdit(Range(last, last), forwarding))
            return edits

        pairs = await _worked_out(server, [*sources, source], ask, workspace)
    return pairs, f"Moved {args.symbol} to {shown(target.path, workspace)}."


async def _move_python(name: str, source: Source, target: Source, workspace: Workspace) -> list[Pair]:
    if target.path == source.path or not target.path.endswith(".py"):
        raise ToolError("Name another Python file to move it to.")
    project, module = workspace.options.project, search.module_name(source.path)
    python = language_of(source.path)
    assert python
    others = {
        each.path: each
        for mentioned in (symbols.last_name(name), module)
        for each in await symbols.mentioning(mentioned, python, workspace)
    }
    entry_points = await search.files(project, (".toml", ".cfg", ".ini"), workspace, symbols.MAX_FILES, module)

    def work_out() -> list[Pair]:
        layout = Layout(workspace, source.path, target.path)
        return Move(name, source, target, [*others.values(), *load_all(entry_points, workspace)], layout).worked_out()

    pairs = await asyncio.to_thread(work_out)
    await gaps.warn_of_unsearched(name, python, workspace)
    moved_to = next(new for _, new in pairs if new.path == target.path)
    gaps.warn_of_patches(module, moved_to, [*others.values()], workspace)
    return pairs


def _without_own_import(edit: TextEdit, target: Source) -> TextEdit:
    """tsserver copies the moved code's imports, even those that come from the file that it moves to."""
    stem = re.escape(os.path.splitext(os.path.basename(target.path))[0])
    own = rf"""(?m)^import (?:type )?{{[^}}]*}} from ["']\./{stem}(?:\.[cm]?[jt]sx?)?["'];?\r?\n*"""
    return TextEdit(edit.range, re.sub(own, "", edit.new_text))


async def _forwarding(name: str, source: Source, target: Source, workspace: Workspace) -> str:
    """tsserver leaves re-exports as they are. If one leads to `source`, this line there keeps it working."""
    exported = re.search(
        rf"\bexport\s+((?:\w+\s+)*){word(name)}|\bexport\s+(type\s+)?{{[^}}]*{word(name)}", source.text
    )
    module = search.module_name(source.path)
    names = rf"\*|\*\s*as\s+\S+\s|{{[^}}]*(?:{word(name)}|\bdefault\b)[^}}]*}}"
    pattern = rf"""\bexport\s*(?:type\s*)?(?:{names})\s*from\s*['"][^'"]*{word(module)}(?:/index)?(\.\w+)?['"]"""
    if not exported:
        return ""
    for other in await symbols.mentioning(module, TYPESCRIPT, workspace):
        if other.path != target.path and (found := re.search(pattern, other.text)):
            keywords = (exported[1] or exported[2] or "").split()
            stem = os.path.splitext(os.path.relpath(target.path, os.path.dirname(source.path)))[0]
            specifier = ("./" if not stem.startswith("../") else "") + stem + (found[1] or "")
            kind = "type " if "type" in keywords or "interface" in keywords else ""
            return f'\nexport {kind}{{ {"default" if "default" in keywords else name} }} from "{specifier}";\n'
    return ""


async def _extract(args: Refactor, workspace: Workspace) -> tuple[list[Pair], str]:
    source, owner = _declaring_file(args, workspace), symbols.last_name(args.symbol)
    is_python, name = source.path.endswith(".py"), f"I{owner}"
    path = os.path.join(os.path.dirname(source.path), python_interface.file_name(owner) if is_python else f"{name}.ts")
    target = load(path, workspace)
    if store_of(workspace).kind(path) != "missing":
        raise ToolError(f"{shown(path, workspace)} exists already, and is never overwritten.")
    if is_python:
        layout = Layout(workspace, source.path, path)
        layout.learn([module := layout.parse(source)])
        written = python_interface.write(module, args.symbol, target, layout)
        return [(target, written)], f"Extracted the protocol {owner}Protocol."
    async with pool.using(TYPESCRIPT, workspace) as server:
        classes = [s for s in await _top_level(server, source, args.symbol, workspace) if s.kind_name == "class"]
        if not classes:
            raise ToolError(f"{args.symbol} is not a class.")
        pairs = [(target, Source(target.path, (await interface.write(server, source, classes[0], name)).encode()))]
    return pairs, f"Extracted the interface {name}."


def _declaring_file(args: Refactor, workspace: Workspace) -> Source:
    if not args.path:
        raise ToolError(f"To {args.action}, give the `path` of the file that declares the symbol.")
    source, language = symbols.source_at(args.path, workspace)
    if language is not TYPESCRIPT and not source.path.endswith(".py"):
        raise ToolError(f"To {args.action}, name a TypeScript, JavaScript or .py file. Others have rename and split.")
    return source


async def _top_level(server: Server, source: Source, name: str, workspace: Workspace) -> list[Symbol]:
    declared = await server.symbols(source)
    if found := [each for each in declared if each.name == name]:
        return found
    names = ", ".join(dict.fromkeys(each.name for each in declared if re.fullmatch(symbols.IDENTIFIER, each.name)))
    raise ToolError(f"{shown(source.path, workspace)} has no {name} at its top level. It has: {names or 'nothing'}.")


async def _worked_out(
    server: Server, sources: list[Source], ask: Callable[[], Awaitable[Edits]], workspace: Workspace
) -> list[Pair]:
    """Asks until every edit is to text that the server was shown, so that none rests on a stale copy."""
    known = {source.path: source for source in sources}
    while True:
        server.show(*(source for source in known.values() if source.data is not None))
        edits = await ask()
        if not all(is_visible(path, workspace) and not search.is_installed(path, workspace) for path in edits):
            raise ToolError("This would change a file that is hidden, outside the project or in an installed package.")
        if edits.keys() <= known.keys():
            break
        known |= {path: load(path, workspace) for path in edits.keys() - known.keys()}
    pairs = [(known[path], known[path].edited(edits[path])) for path in sorted(edits) if edits[path]]
    if not pairs:
        raise ToolError(f"{server.name} found no way to do this.")
    await _verify(server, pairs, workspace)
    return pairs


async def _verify(server: Server, pairs: list[Pair], workspace: Workspace) -> None:
    """The server is shown the result before any file is written. It cannot judge a file that is not on the disk."""
    if len(pairs) > MAX_VERIFIED or any(old.data is None for old, _ in pairs):
        reason = f"changes more than {MAX_VERIFIED} files" if len(pairs) > MAX_VERIFIED else "creates a file"
        workspace.warn(f"This refactoring {reason}, so it was not checked beforehand. Run the project's checks.")
        return
    before, after = map(list, zip(*pairs, strict=True))
    if found := await diagnostics.brought(server, before, after, reworded=True):
        listed = diagnostics.listing(found, workspace, diagnostics.MAX_WITH_EDIT)
        raise ToolError("Nothing was changed, because the result would have new errors:\n", *listed)
