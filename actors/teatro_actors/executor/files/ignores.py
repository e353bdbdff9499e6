"""Asks git which files it ignores. Outside a repository, or without git, every answer is empty."""

import os
from collections.abc import Iterable
from itertools import islice

from teatro_actors.executor.files.programs import ProgramError, Programs
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import folder_entries

_FLAGS = ("--no-optional-locks", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null")
# To read its index, a partial clone may fetch, and so run a program that the repository names.
_OFFLINE = {b"GIT_NO_LAZY_FETCH": b"1", b"GIT_ALLOW_PROTOCOL": b""}
_PATHS_AT_ONCE = 100  # Git answers while it reads, so the answers must fit in a pipe.


class Ignores:
    def __init__(self, programs: Programs, workspace: Workspace) -> None:
        self._programs, self.git = programs, programs.find("git")
        self._no_index = {b"GIT_INDEX_FILE": os.fsencode(workspace.home.file("run", "no-index"))}

    def covers(self, folder: str) -> bool:
        """Whether a folder is ignored as a whole, by a rule above it or by a `*` of its own."""
        return bool(self.among(folder, ["any-name"], "--no-index"))

    def among(self, folder: str, names: Iterable[str], *flags: str) -> set[str]:
        """The names below `folder` that are ignored and not tracked. Neither they nor the folder need exist."""
        start, prefix = folder, "./"
        while not os.path.isdir(start):
            start = os.path.dirname(start)
            prefix = f"./{os.path.relpath(folder, start)}/"
        ignored, remaining = set[str](), iter(names)
        while batch := "".join(f"{prefix}{name}\0" for name in islice(remaining, _PATHS_AT_ONCE)):
            answers = self._ask(start, "check-ignore", "-z", "--stdin", *flags, given=os.fsencode(batch))
            ignored.update(name.removeprefix(prefix) for name in answers or ())
        return ignored

    def unignored(self, folder: str) -> list[str] | None:
        """What no rule ignores, or None outside a repository. A repository within it is one name that ends in `/`."""
        # Without an index git takes every file for untracked.
        return self._ask(folder, "ls-files", "-z", "--others", "--exclude-standard", variables=self._no_index)

    def tracked(self, folder: str, *selection: str) -> list[str]:
        """The tracked files that `git ls-files` selects, also those of submodules and of repositories just below."""
        names = self._ask(folder, "ls-files", "-z", "--cached", *selection) or []
        for inner in self._repositories_in(folder):
            names += [f"{inner}/{name}" for name in self.tracked(os.path.join(folder, inner), *selection)]
        return names

    def untracked(self, folder: str) -> list[str]:
        """The untracked files that are ignored. A folder that holds nothing else is one name that ends in `/`."""
        return self._ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or []

    def directly_in(self, folder: str) -> list[str]:
        """Like `untracked`, but it looks into no folder."""
        entries = _entries(folder)
        # Git goes through its whole index for each name, so it is first asked without one.
        names = self.among(folder, self.among(folder, islice(entries, _PATHS_AT_ONCE), "--no-index"))
        return [name + "/" if entries[name] else name for name in names]

    def _repositories_in(self, folder: str) -> list[str]:
        names = [name for name, is_folder in _entries(folder).items() if is_folder and _is_repository(folder, name)]
        names = sorted(set(names) - self.among(folder, names))
        if os.path.isfile(os.path.join(folder, ".gitmodules")):
            entries_of_index = self._ask(folder, "ls-files", "-z", "--stage") or ()
            submodules = (entry.partition("\t")[2] for entry in entries_of_index if entry.startswith("160000"))
            names += [name for name in submodules if name not in names and _is_repository(folder, name)]
        return names

    def _ask(
        self, folder: str, *arguments: str, given: bytes = b"", variables: dict[bytes, bytes] | None = None
    ) -> list[str] | None:
        if self.git is None:
            return None
        try:
            output = self._programs.output([self.git, *_FLAGS, *arguments], folder, _OFFLINE | (variables or {}), given)
            return os.fsdecode(b"".join(output)).split("\0")[:-1]
        except (ProgramError, OSError):
            return None


def _entries(folder: str) -> dict[str, bool]:
    """The names in a folder, in order, each with whether it is a folder itself."""
    return dict(sorted((x.name, x.is_dir(follow_symlinks=False)) for x in folder_entries(folder) if x.name != ".git"))


def _is_repository(folder: str, name: str) -> bool:
    path = os.path.join(folder, name)
    return os.path.lexists(os.path.join(path, ".git")) and os.path.realpath(path) == path
