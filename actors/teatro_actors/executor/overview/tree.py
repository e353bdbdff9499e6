"""The top of the folder in which the task runs."""

import os
from collections import deque
from itertools import islice

from teatro_actors.executor.files.paths import is_left_out, printable, shown
from teatro_actors.executor.overview.part import Part, listed, note
from teatro_actors.executor.quality.packages import NOT_OURS
from teatro_actors.executor.workspace import Workspace

MAX_SIZE = 1_200  # It bounds the lines after the first.
MAX_TOP_NAMES, MAX_NAMES = 50, 16
MAX_ENTRIES = 5_000  # A larger folder is not read to its end.
MAX_FOLDERS = 40
CLUTTER = (".git", ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
SOURCE_FOLDERS = ("src", "lib", "source", "app", "packages", "crates", "pkg", "cmd", "test", "tests")


def parts(workspace: Workspace) -> list[Part]:
    top = workspace.options.folder
    folders, files = _entries(top, workspace)
    lines = [f"Files: {_names(folders, files, MAX_TOP_NAMES) or 'none'}"]
    pending, room = deque(_worth_opening(top, folders)), MAX_SIZE
    for _ in range(MAX_FOLDERS):
        if not pending:
            break
        folder = pending.popleft()
        folders, files = _entries(folder, workspace)
        line = f"{shown(folder, workspace)}/: {_names(folders, files, MAX_NAMES)}"
        if len(line) > room:
            break  # To judge every name in the other folders would hold up the first request for a line or two.
        if folders or files:
            lines.append(line)
            room -= len(line)
            if len(folders) <= 2 and len(files) <= 2:  # Such a folder only leads to the code, as `src/` often does.
                pending.extendleft(reversed(_worth_opening(folder, folders)))
    return [note("files", "\n".join(lines))]


def _entries(folder: str, workspace: Workspace) -> tuple[list[str], list[str]]:
    """Returns the folders and the other names. A link is never a folder."""
    try:
        with os.scandir(folder) as entries:
            found = [entry for entry in islice(entries, MAX_ENTRIES) if entry.name not in CLUTTER]
    except OSError:
        return [], []
    found = [entry for entry in found if not is_left_out(entry.path, workspace)]
    found.sort(key=lambda entry: (entry.name.startswith("."), entry.name))
    folders = [entry.name for entry in found if entry.is_dir(follow_symlinks=False)]
    return folders, [entry.name for entry in found if not entry.is_dir(follow_symlinks=False)]


def _names(folders: list[str], files: list[str], most: int) -> str:
    names = [printable(name) + "/" for name in folders] + list(map(printable, files))
    return listed([repr(name) if " " in name else name for name in names], most)


def _worth_opening(parent: str, folders: list[str]) -> list[str]:
    """Returns their paths, with those that probably hold the code first."""
    own = [name for name in folders if name[0] != "." and name not in NOT_OURS and not name.endswith(".egg-info")]
    own.sort(key=lambda name: name not in (*SOURCE_FOLDERS, os.path.basename(parent)))
    return [os.path.join(parent, name) for name in own]
