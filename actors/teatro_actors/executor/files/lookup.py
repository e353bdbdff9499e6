"""Finds the file that a path must mean when nothing has that very name."""

import os
import unicodedata
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from teatro_actors.executor.files.paths import is_left_out, real, shown
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.workspace import Workspace

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def existing(path: str, workspace: Workspace) -> str:
    """Returns the real path from the task's folder or, if only there is such a file, from the shell's."""
    first = real(path, workspace)
    if workspace.folder == workspace.options.folder or path.startswith("~") or _exists(first, workspace):
        return first
    second = real(os.path.join(workspace.folder, path), workspace)
    return second if _exists(second, workspace) and not is_left_out(second, workspace) else first


def with_existing_paths(arguments: Any, names: tuple[str, ...], workspace: Workspace) -> tuple[Any, str]:
    """Corrects the path arguments of a call that only reads, and returns a note on each correction."""
    notes = []

    def corrected(path: str) -> str:
        if not path or "\0" in path or _exists(named := real(path, workspace), workspace):
            return path
        found = existing(path, workspace)
        if found == named:
            starts = dict.fromkeys((named, real(os.path.join(workspace.folder, path), workspace)))
            found = next(filter(None, (_look_alike(start, workspace) for start in starts)), "")
        if found:
            notes.append(f"[There is no {shown(named, workspace)}, so this is {shown(found, workspace)}.]\n")
        return found or path

    for name in names:
        if value := getattr(arguments, name, None):
            new = corrected(value) if isinstance(value, str) else list(map(corrected, value))
            arguments = replace(arguments, **{name: new})
    return arguments, "".join(notes)


def _exists(path: str, workspace: Workspace) -> bool:
    with suppress(OSError):
        return store_of(workspace).kind(path) != "missing"
    return True  # The tool reports what is wrong with it.


def _look_alike(path: str, workspace: Workspace) -> str:
    """Returns the one path that differs only in what a model cannot see, such as the space in a screenshot's name."""
    folder, name = os.path.split(path)
    if not _exists(folder, workspace) and not (folder := _look_alike(folder, workspace)):
        return ""
    names: list[str] = []
    with suppress(OSError):
        names = [other for other in store_of(workspace).names(folder) if _as_seen(other) == _as_seen(name)]
    if len(names) != 1 or is_left_out(found := os.path.realpath(os.path.join(folder, names[0])), workspace):
        return ""
    return found


def _as_seen(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFKC", name).translate(_PLAIN_QUOTES)
