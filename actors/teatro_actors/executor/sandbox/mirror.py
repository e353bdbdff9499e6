"""Keeps the copy of a control folder that bubblewrap shows to commands in its place.

Git must be able to write tracked files in `.teatro/` or `.husky/`, and a command must not. With a copy, the author of
each change is certain: the user writes to the folder, and commands to the copy.
"""

import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from teatro_actors.executor.sandbox.history import Origin
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.trees import read_tree
from teatro_lib.git.files import File, put_file
from teatro_lib.git.held import INERT
from teatro_lib.settings.trust import KEYS


class Change(NamedTuple):
    """`file` is what a command left in the copy, and `stands` what the folder has."""

    origin: Origin
    file: File | None
    stands: File | None


Origins = Callable[[str, dict[str, File], dict[str, File | None]], dict[str, Origin]]  # See `History.origins`.


class Mirror:
    def __init__(self, folder: str, copy: str, origins: Origins) -> None:
        self.folder, self.copy, self._origins = folder, copy, origins
        os.makedirs(copy)
        os.chmod(copy, os.stat(folder).st_mode & 0o777 | 0o700)  # its files take their permissions from it
        self._agreed: dict[str, File] = {}  # what both sides last held, by its path in the folder
        self._stamps = Stamps([copy])

    def copy_in(self, files: dict[str, File]) -> None:
        """Gives commands what has changed in the folder. It replaces whatever they made of those files."""
        changes = _changes(self._agreed, {path: file for path, file in files.items() if self._is_copied(path)})
        for path, file in changes.items():
            with contextlib.suppress(OSError):  # a command has put something in the way, which `copy_out` removes
                self._put(self.copy, path, file)
            self._agree(path, file)

    def copy_out(self, runs: Callable[[str], bool]) -> dict[str, Change]:
        """Carries over what git checked out in the copy, and takes back all else there. Returns what had changed.

        A file that git or Teatro `runs` is not taken on the word of a remote's branch.
        """
        if not self._stamps.changed():
            return {}
        tree = read_tree(self.copy)
        self._stamps = Stamps((), earlier={path: at for path, at in tree.stamps.items() if not path.endswith(INERT)})
        files = {self.folder + path.removeprefix(self.copy): file for path, file in tree.files.items()}
        changes = _changes(self._agreed, {path: file for path, file in files.items() if self._is_copied(path)})
        origins = self._origins(self.folder, self._agreed, changes) if changes else {}
        for path, file in changes.items():
            if origins[path] == "fetched" and runs(path):
                origins[path] = "unknown"
            # The user may have saved the file while git was asked, and then theirs stands.
            if origins[path] != "unknown" and read_tree(path).files.get(path) == self._agreed.get(path):
                try:
                    self._put(self.folder, path, file)
                    self._agree(path, file)
                except OSError:
                    origins[path] = "unknown"
        refused = [path for path in changes if origins[path] == "unknown"]
        for path in sorted(refused, key=lambda path: path in self._agreed):
            with contextlib.suppress(OSError):
                self._put(self.copy, path, self._agreed.get(path))
        return {path: Change(origins[path], file, self._agreed.get(path)) for path, file in changes.items()}

    def _is_copied(self, path: str) -> bool:
        return path != f"{self.folder}/{KEYS}"

    def _put(self, root: str, path: str, file: File | None) -> None:
        put_file(root, path.removeprefix(self.folder + "/"), file)

    def _agree(self, path: str, file: File | None) -> None:
        if file is None:
            del self._agreed[path]
        else:
            self._agreed[path] = file


def _changes(old: dict[str, File], new: dict[str, File]) -> dict[str, File | None]:
    """Removals come first, since a folder may take a file's place."""
    removed: dict[str, File | None] = dict.fromkeys(sorted(old.keys() - new.keys()))
    return removed | {path: file for path, file in new.items() if old.get(path) != file}
