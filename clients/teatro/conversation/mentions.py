"""`@path`: writing and completing it."""

import asyncio
import contextlib
import itertools
import os
import shlex
import subprocess

from teatro.conversation.path_search import PathIndex
from teatro.services.mentions import located
from teatro_core.util.images import IMAGE_SUFFIXES

MAX_FILES = 500_000
MAX_SUGGESTIONS = 50
MAX_ENTRIES_READ = 2_000  # of one folder, at each key


def mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def dropped_image(pasted: str, folder: str) -> str | None:
    """Returns the image whose path a terminal pastes when a file is dropped on it."""
    if pasted.strip().strip("'\"").lower().endswith(IMAGE_SUFFIXES) and "\n" not in pasted.strip():
        with contextlib.suppress(ValueError):
            readings = (pasted.strip(), *shlex.split(pasted)[:1])
            is_whole = len(shlex.split(pasted)) == 1
            return next((p for p in readings[: 1 + is_whole] if os.path.isfile(located(p, folder))), None)
    return None


async def project_index(folder: str) -> PathIndex:
    """Indexes the files that git does not ignore, and none outside a repository."""
    command = ("git", "-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    try:
        git = await asyncio.create_subprocess_exec(
            *command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except FileNotFoundError:
        return PathIndex.of(())
    listed = (await git.communicate())[0]
    return await asyncio.to_thread(lambda: PathIndex.of(listed.decode(errors="replace").split("\0")[:-1][:MAX_FILES]))


def entries_from(typed: str, folder: str) -> list[str]:
    """Lists the entries that begin with `typed`, also those outside the project and those that git ignores."""
    directory, start = os.path.split(typed)
    found = []
    with contextlib.suppress(OSError, ValueError), os.scandir(located(directory, folder)) as entries:
        for entry in itertools.islice(entries, MAX_ENTRIES_READ):
            if entry.name.lower().startswith(start.lower()) and (start or not entry.name.startswith(".")):
                found.append(os.path.join(directory, entry.name) + ("/" if entry.is_dir() else ""))
    return sorted(found)[:MAX_SUGGESTIONS]
