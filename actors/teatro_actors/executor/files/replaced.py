"""Keeps the bytes that a tool replaced or deleted, so that `recall` can bring them back."""

import os
from contextlib import suppress

from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.workspace import Workspace

PREFIX = "file-"
MAX_BYTES = 200_000_000
MAX_FILES = 2000


def keep(workspace: Workspace, contents: list[bytes]) -> list[str]:
    """Saves each content and returns its handle. The oldest are deleted to make room."""
    folder = _folder(workspace)
    for level in (os.path.dirname(os.path.dirname(folder)), os.path.dirname(folder), folder):
        os.makedirs(level, 0o700, exist_ok=True)
    _prune(folder, MAX_FILES - len(contents), MAX_BYTES - sum(map(len, contents)))
    handles = [PREFIX + os.urandom(5).hex() for _ in contents]
    for handle, data in zip(handles, contents, strict=True):
        with open(os.open(os.path.join(folder, handle), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
    return handles


def load(workspace: Workspace, handle: str) -> bytes | None:
    """What was kept under a handle, in a form that the redactor can read, or None if it is unknown or gone."""
    if not (handle.startswith(PREFIX) and handle.removeprefix(PREFIX).isalnum() and len(handle) < 64):
        return None
    try:
        with open(os.path.join(_folder(workspace), handle), "rb") as file:
            return readable(file.read())
    except FileNotFoundError:
        return None


def _folder(workspace: Workspace) -> str:
    return os.path.join(workspace.home.project_store(workspace.options.project), "replaced")


def _prune(folder: str, files: int, size: int) -> None:
    kept = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):  # another session may be pruning too
            kept.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, length, path in sorted(kept, reverse=True):
        files, size = files - 1, size - length
        if files < 0 or size < 0:
            with suppress(FileNotFoundError):
                os.unlink(path)
