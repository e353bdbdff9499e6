"""What a call would touch, for the policy gate."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from teatro_actors.executor.tool import Preview, Tool
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, ToolSpec
from teatro_lib.policy import GIT_ROOT

MAX_ENTRIES = 20_000  # folder entries looked at for one call's globs


async def preview(tool: Tool[Any], spec: ToolSpec, arguments: Any, workspace: Workspace) -> Preview:
    if tool.preview:
        return await tool.preview(arguments, workspace)
    values = msgspec.to_builtins(arguments)
    if "push" in (line := "\n".join(values.get(name, "") for name in spec.commands)):
        from teatro_actors.executor.git.publishing import preview_shell_line

        return await preview_shell_line(line, workspace)
    named = [values[name] for name in spec.paths if values.get(name) is not None]
    paths = tuple(workspace.resolve(path) for value in named for path in ([value] if isinstance(value, str) else value))
    return Preview(Intent(writes=paths) if tool.effect == "write" else Intent(reads=paths))


def resolve_words(words: tuple[str, ...], workspace: Workspace) -> tuple[str, ...]:
    """The real paths that a command's words may name. A word with a glob counts both as typed and as expanded."""
    budget = iter(range(MAX_ENTRIES))
    paths: list[str] = []
    for word in words:
        expanded = _expand_home(word, workspace)
        paths.append(os.path.join(workspace.folder, expanded))
        if _is_glob(word):
            try:
                paths += _matches("/" if expanded.startswith("/") else workspace.folder, expanded.split("/"), budget)
            except _TooManyError:
                paths.append("/")  # what was not looked at could lead anywhere
    real = list(map(os.path.realpath, paths))
    if any(path.endswith(GIT_ROOT) for path in paths):
        from teatro_lib.policy.repository import git_roots

        real += git_roots(paths)
    return tuple(dict.fromkeys(real))


class _TooManyError(Exception):
    pass


def _expand_home(word: str, workspace: Workspace) -> str:
    first, slash, rest = word.partition("/")
    if first == "~":
        home = workspace.exports.get(b"HOME", workspace.environment.get(b"HOME"))
        return (os.fsdecode(home) if home else os.path.expanduser("~")) + slash + rest
    return os.path.expanduser(word)


def _is_glob(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word


def _matches(folder: str, parts: list[str], budget: Iterator[int]) -> list[str]:
    """At least what bash would match. The `glob` module has no bound, and reads brackets in another way."""
    from fnmatch import fnmatchcase

    found = [folder]
    for part in filter(None, parts):
        if not _is_glob(part):
            found = [os.path.join(path, part) for path in found]
            continue
        pattern = part[: part.index("[")] + "*" if "[:" in part or "[^" in part else part
        found = [
            os.path.join(path, name)
            for path in found
            for name in _names(path, budget)
            if fnmatchcase(name, pattern) and (part.startswith(".") or not name.startswith("."))
        ]
    return [path for path in found if os.path.lexists(path)]


def _names(folder: str, budget: Iterator[int]) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, MAX_ENTRIES + 1)]
    except OSError:
        return []
    if len(list(islice(budget, len(names)))) < len(names):
        raise _TooManyError
    return [*names, ".."]  # bash before 5.2 lets `.*` match it
