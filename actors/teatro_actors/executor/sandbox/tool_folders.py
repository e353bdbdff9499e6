"""Lets `go install` and its like work, though the user's folder of programs must stay as it is.

Commands see a folder of the sandbox's own in its place, with a link to each of the user's entries.
"""

import contextlib
import os

from teatro_actors.executor.sandbox import toolchains
from teatro_actors.executor.sandbox.layout import Layout, Mount, Mounts, access_to, user_home
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import folder_entries
from teatro_core.util.project import is_within

ORIGINALS = "/dev/.originals"
INSTALLED = "{} in {} exists only in the sandbox. To install it for the user, run the command outside."


class ToolFolder:
    def __init__(self, path: str, store: str) -> None:
        self._path, self._own = path, store + path
        os.makedirs(self._own)
        self._linked: set[str] = set()
        self._told: set[str] = set()
        self._own_stamps = Stamps([self._own])
        self._link()

    def mounts(self) -> Mounts:
        return {self._path: Mount("write", self._own), ORIGINALS + self._path: Mount("read", self._path)}

    def refresh(self) -> None:
        if self._stamps.changed():
            self._link()

    def take_note(self) -> str:
        """Returns a note on what commands have installed since the last one, or nothing."""
        if not self._own_stamps.changed():
            return ""
        self._own_stamps = Stamps([self._own])
        entries = (entry for entry in folder_entries(self._own) if entry.name[0] != "." and not entry.is_symlink())
        names = {entry.name for entry in entries if not (entry.is_dir() and entry.name in self._linked)}
        new, self._told = sorted(names - self._told), names
        return INSTALLED.format(", ".join(map(ascii, new)), self._path) if new else ""

    def _link(self) -> None:
        self._stamps = Stamps([self._path])
        for entry in folder_entries(self._path):
            if entry.name not in self._linked and entry.name[0] != ".":  # A lock file has to be writable.
                self._linked.add(entry.name)
                with contextlib.suppress(OSError):
                    self._show(entry)

    def _show(self, entry: os.DirEntry[str]) -> None:
        """uv passes over a tool whose folder is a link, so a folder gets links to its entries."""
        own = f"{self._own}/{entry.name}"
        if not entry.is_dir(follow_symlinks=False):
            os.symlink(_original(entry), own)
            return
        os.mkdir(own)
        folder = os.open(own, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)  # A command may have swapped it.
        try:
            for inner in folder_entries(entry.path):
                os.symlink(_original(inner), inner.name, dir_fd=folder)
        finally:
            os.close(folder)


def _original(entry: os.DirEntry[str]) -> str:
    return os.path.realpath(entry.path) if entry.is_symlink() else ORIGINALS + entry.path


def tool_folders(layout: Layout, workspace: Workspace, store: str) -> list[ToolFolder]:
    """A folder that has a rule of its own, or one below it, is left to that rule."""
    environment, options = workspace.environment, workspace.options
    if options.sandbox.mode != "workspace":
        return []
    named = toolchains.folders(toolchains.TOOL_FOLDERS, user_home(environment), options.project, environment)
    return [
        ToolFolder(path, store)
        for path in dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, named)))
        if access_to(path, layout.rules) == "read" and not any(is_within(ruled, path) for ruled in layout.rules)
    ]
