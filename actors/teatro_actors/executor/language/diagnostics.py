"""Errors and warnings in files, and which of them a change brought."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

from msgspec.structs import replace

from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language import pool, search
from teatro_actors.executor.language.arguments import ReadLints
from teatro_actors.executor.language.catalogue import LANGUAGES, Language, language_of, usable
from teatro_actors.executor.language.protocol import ERROR, WARNING, Diagnostic
from teatro_actors.executor.language.server import Server
from teatro_actors.executor.language.source import Source, is_visible, load_all
from teatro_actors.executor.language.symbols import source_at
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Output, Text

WAIT_SECONDS = 5
MAX_EDITED, MAX_DEPENDENTS, MAX_LINTED = 20, 10, 200
MAX_WITH_EDIT, MAX_LISTED = 10, 100
MAX_MESSAGE_LINES = 4
SHORTEST_SECRET = 6


class Problem(NamedTuple):
    source: Source
    diagnostic: Diagnostic


async def problems(server: Server, sources: list[Source], mildest: int = ERROR) -> list[Problem]:
    server.show(*sources)
    return [
        Problem(source, diagnostic)
        for source in sources
        for diagnostic in sorted(await server.diagnostics(source), key=lambda each: each.range)
        if diagnostic.severity <= mildest
    ]


async def brought(server: Server, before: list[Source], after: list[Source], reworded: bool = False) -> list[Problem]:
    """The errors of `after` that `before` lacks. If `reworded`, an old one may have changed its words and its file."""
    new = await problems(server, after)
    if not new:
        return []
    server.show(*before)
    old = await problems(server, [source for source in before if source.data is not None])
    # An import of a file that has left the disk can fail even while the server is shown its old text.
    for path in {source.path for source in before} - {source.path for source in after}:
        old = [problem for problem in old if search.module_name(path) not in problem.diagnostic.message]
    likenesses: list[Callable[[Problem], Hashable]] = [
        lambda p: (p.source.path, p.diagnostic.message, p.source.line(p.diagnostic.range.start.line).strip()),
        lambda p: p.diagnostic.code if reworded else (p.source.path, p.diagnostic.message),
    ]
    for likeness in likenesses:
        new, old = _without(new, old, likeness), _without(old, new, likeness)
    return new


def _without(these: list[Problem], those: list[Problem], likeness: Callable[[Problem], Hashable]) -> list[Problem]:
    spare = Counter(map(likeness, those))
    left = []
    for problem in these:
        spare[likeness(problem)] -= 1
        if spare[likeness(problem)] < 0:
            left.append(problem)
    return left


async def after_edit(before: list[Source], reworded: bool, workspace: Workspace, output: Output) -> Output:
    """Adds the new errors in the edited files, and in some that mention them. The edit stands whatever happens here."""
    found: list[Problem] = []
    note = ""
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            for language in LANGUAGES:
                if edited := [source for source in before if language_of(source.path) is language]:
                    found += await _check(language, edited, reworded, workspace)
    except TimeoutError:
        note = f"\n[Not checked for errors: the language server took over {WAIT_SECONDS} s. read_lints waits for it.]"
        workspace.warn(f"An edit was not checked for errors: the language server took over {WAIT_SECONDS} s.")
    except (ToolError, OSError):
        pass  # read_lints says why; here it would repeat with every edit
    listed = text("\nNew errors:\n", *listing(found, workspace, MAX_WITH_EDIT)) if found else ()
    return replace(output, text=output.text + text(*listed, note)) if found or note else output


async def _check(language: Language, edited: list[Source], reworded: bool, workspace: Workspace) -> list[Problem]:
    is_partial, edited = len(edited) > MAX_EDITED, edited[:MAX_EDITED]
    paths = [source.path for source in edited]
    async with pool.using(language, workspace) as server:
        names = tuple(dict.fromkeys(map(search.module_name, paths)))
        most = len(paths) + MAX_DEPENDENTS + 1
        mentioning = await search.files(workspace.options.project, (*language.kinds,), workspace, most, *names)
        others = [path for path in mentioning if path not in paths]
        if is_partial or len(others) > MAX_DEPENDENTS:
            workspace.warn(
                f"The check for errors after an edit covers {MAX_EDITED} edited files and {MAX_DEPENDENTS} that "
                "use them, and this edit has more. Run the project's checks to cover the rest."
            )
        others = others[:MAX_DEPENDENTS]
        after = await asyncio.to_thread(load_all, paths + others, workspace)
        return await brought(server, edited + [source for source in after if source.path in others], after, reworded)


async def read_lints(args: ReadLints, workspace: Workspace) -> Output:
    served = tuple(ending for each in LANGUAGES if usable(each, workspace) for ending in each.kinds)
    wanted: list[str] = []
    for path in args.paths or ["."]:
        place = real(path, workspace)
        if store_of(workspace).kind(place) != "folder" or not is_visible(place, workspace):
            wanted.append(source_at(path, workspace)[0].path)
        elif served:
            wanted += await search.files(place, served, workspace, MAX_LINTED + 1)
    if not wanted:
        raise ToolError("No file here has a language server that can start. Name a file to see what it needs.")
    sources = await asyncio.to_thread(load_all, list(dict.fromkeys(wanted))[:MAX_LINTED], workspace)
    found: list[Problem] = []
    for language in LANGUAGES:
        if own := [source for source in sources if language_of(source.path) is language]:
            async with pool.using(language, workspace) as server:
                found += await problems(server, own, WARNING)
    more = "[There are more files: name fewer.]\n" if len(set(wanted)) > MAX_LINTED else ""
    total = f"Files checked: {len(sources)}. Errors and warnings: {len(found)}.\n{more}"
    return Output(text=text(total, *listing(found, workspace, MAX_LISTED)))


def listing(found: list[Problem], workspace: Workspace, most: int) -> Text:
    listed = found[: min(most, max(1, workspace.output_limit // 500))]
    parts: list[str | Excerpt] = [source.secret_hint() for source in dict.fromkeys(source for source, _ in listed)]
    for source, diagnostic in listed:
        start, level = diagnostic.range.start, "error" if diagnostic.severity == ERROR else "warning"
        code = "" if diagnostic.code is None else f" [{diagnostic.code}]"
        heading = f"{shown(source.path, workspace)}:{start.line + 1}:{start.character + 1}: {level}{code}: "
        parts += [heading + _message(diagnostic, source) + "\n", source.quote(start.line), "\n"]
    return text(*parts, f"[{len(found) - len(listed)} more are not shown.]\n" if len(found) > len(listed) else "")


def _message(diagnostic: Diagnostic, source: Source) -> str:
    """A type can be a string's value. The redactor would miss one that the server cut, or took from another file."""

    def known(literal: re.Match[str]) -> str:
        value = literal[0][1:].removesuffix(quote)
        is_safe = len(value) < SHORTEST_SECRET or value in source.text
        return literal[0] if is_safe else f"{quote}…{quote}"

    quote = "'" if source.path.endswith((".py", ".pyi")) else '"'
    lines = diagnostic.message.replace("\xa0", " ").split("\n")[:MAX_MESSAGE_LINES]
    pattern = rf"(?:(?<=\Wb)|(?<!\w)){quote}(?:[^{quote}\\]|\\.)*{quote}?"
    return "\n".join(re.sub(pattern, known, line) for line in lines)
