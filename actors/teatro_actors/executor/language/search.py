"""Finds a language's files, as `grep` and `glob` would."""

import os
import re
from contextlib import closing, suppress
from itertools import islice

from teatro_actors.executor.files.hits import Pattern, as_word, matching_files
from teatro_actors.executor.files.programs import Programs, with_programs
from teatro_actors.executor.files.scope import Scope
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language.catalogue import Language
from teatro_actors.executor.language.source import is_visible, word
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace

Stamps = dict[str, tuple[int, int]]


async def stamps(language: Language, workspace: Workspace) -> Stamps:
    """What tells a change, for each source and settings file."""

    def take(programs: Programs) -> Stamps:
        found = {}
        for path in _scope(
            workspace.options.project, (*language.kinds, *language.settings), workspace, programs
        ).files():
            with suppress(OSError):
                status = os.stat(path)
                found[path] = status.st_ctime_ns, status.st_size
        return found

    return await with_programs(take, workspace)


async def files(folder: str, endings: tuple[str, ...], workspace: Workspace, most: int, *holding: str) -> list[str]:
    """Up to `most` files, but for those of installed packages. They must mention one of `holding`, if given."""
    pattern = "|".join(map(as_word, holding))

    def find(programs: Programs) -> list[str]:
        scope = _scope(folder, endings, workspace, programs)
        with closing(matching_files(scope, Pattern(pattern)) if holding else scope.files()) as paths:
            own = (path for path in paths if not is_installed(path, workspace))
            return list(islice(own, most))

    return await with_programs(find, workspace)


async def passed_over(endings: tuple[str, ...], holding: str, workspace: Workspace) -> list[str]:
    """The project's files that mention a name but are hidden or ignored. They are for the user alone to hear of."""
    project, mention = workspace.options.project, re.compile(word(holding).encode())

    def find(programs: Programs) -> list[str]:
        searched = set(_scope(project, endings, workspace, programs).files())
        found = []
        for path in _scope(project, endings, workspace, programs, unfiltered=True).files():
            if not is_installed(path, workspace) and not (path in searched and is_visible(path, workspace)):
                programs.check()
                with suppress(OSError, ToolError):
                    if mention.search(store_of(workspace).read(path) or b""):
                        found.append(path)
        return found

    return await with_programs(find, workspace)


def module_name(path: str) -> str:
    """The word by which other files import this one."""
    stem = os.path.splitext(os.path.basename(path))[0]
    return os.path.basename(os.path.dirname(path)) if stem in ("index", "__init__", "mod") else stem


def is_installed(path: str, workspace: Workspace) -> bool:
    return not {"node_modules", "site-packages"}.isdisjoint(path.removeprefix(workspace.options.project).split("/"))


def _scope(
    folder: str, endings: tuple[str, ...], workspace: Workspace, programs: Programs, unfiltered: bool = False
) -> Scope:
    return Scope(folder, "*{" + ",".join(endings) + "}", workspace, programs, unfiltered=unfiltered)
