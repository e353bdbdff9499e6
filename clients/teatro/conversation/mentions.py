"""`@path`: writing and completing it."""

import asyncio
import contextlib
import heapq
import os
import shlex
import subprocess

from teatro.services.mentions import located

MAX_FILES = 50_000
MAX_SUGGESTIONS = 50
_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def dropped_image(pasted: str, folder: str) -> str | None:
    """Returns the image whose path a terminal pastes when a file is dropped on it."""
    if pasted.strip().strip("'\"").lower().endswith(_IMAGE_ENDINGS) and "\n" not in pasted.strip():
        with contextlib.suppress(ValueError):
            readings = (pasted.strip(), *shlex.split(pasted)[:1])
            is_whole = len(shlex.split(pasted)) == 1
            return next((p for p in readings[: 1 + is_whole] if os.path.isfile(located(p, folder))), None)
    return None


async def project_files(folder: str) -> list[str]:
    """Lists the files that git does not ignore, and none outside a repository."""
    command = ("git", "-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    try:
        git = await asyncio.create_subprocess_exec(
            *command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except FileNotFoundError:
        return []
    return (await git.communicate())[0].decode(errors="replace").split("\0")[:-1][:MAX_FILES]


def suggestions(typed: str, folder: str, files: list[str]) -> list[str]:
    """Lists the entries that begin with `typed`, then the project's files that hold it anywhere."""
    directory, start = os.path.split(typed)
    near, wanted = [], typed.lower()
    with contextlib.suppress(OSError, ValueError), os.scandir(located(directory, folder)) as entries:
        for entry in entries:
            if entry.name.lower().startswith(start.lower()) and (start or not entry.name.startswith(".")):
                near.append(os.path.join(directory, entry.name) + ("/" if entry.is_dir() else ""))
    far = heapq.nsmallest(MAX_SUGGESTIONS, (path for path in files if wanted and wanted in path.lower()), key=len)
    return list(dict.fromkeys([*sorted(near)[:MAX_SUGGESTIONS], *far]))
