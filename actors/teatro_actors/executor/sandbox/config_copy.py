"""Keeps the copy of a repository's config that bubblewrap shows to commands, so that git can write what runs nothing.

Git replaces a config by renaming, which a mounted file refuses. It does follow a link, so commands see the config as a
link into a folder beside it, where the copy is mounted.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from teatro_actors.executor.sandbox.layout import Mount, Mounts
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.trees import read_tree
from teatro_lib.git import git_config
from teatro_lib.git.files import LINK, PLAIN, File, put_file
from teatro_lib.git.git_config import Entry
from teatro_lib.git.held import Held

NAMES = ("config", "config.worktree")
FOLDER_ENDING = ".sandbox"


class Written(NamedTuple):
    """The entries of a command that were `applied` to the config, and its change to those that may run a program."""

    applied: list[Entry]
    held: Held | None


class ConfigCopy:
    def __init__(self, path: str, folder: str) -> None:
        self._path, self.folder = path, folder
        self._copy = f"{folder}/config"
        os.makedirs(folder)
        # The link is relative, so that a copy of the whole repository gets a config of its own.
        os.symlink(f"{os.path.basename(path)}{FOLDER_ENDING}/config", folder + ".link")
        self._agreed = ""  # what both sides last held
        self._stamps = Stamps([path, self._copy])
        self._is_due = True
        self._remotes: set[str] = set()  # all that the config has had

    def sync(self, may_run: Callable[[Entry], bool]) -> Written:
        """Carries over what commands have written, and then gives them the config as it stands."""
        if not self._is_due and not self._stamps.changed():
            return Written([], None)
        self._stamps, self._is_due = Stamps([self._path, self._copy]), True
        theirs, written = _text(self._copy), Written([], None)
        with contextlib.suppress(OSError):  # The user's git has the lock, or the file is gone. It stays due.
            if theirs is not None and theirs != self._agreed:
                written = self._carry_over(theirs, may_run)
            if (text := _text(self._path)) is not None:
                if text != theirs:
                    put_file(self.folder, "config", File(PLAIN, os.fsencode(text)))
                self._agreed, self._is_due = text, False
        return written

    def _carry_over(self, theirs: str, may_run: Callable[[Entry], bool]) -> Written:
        before, after = git_config.parse(self._agreed), git_config.parse(theirs)
        added, removed = _without(after, before), _without(before, after)
        self._remotes |= _remotes(before)
        held = Held(self._path, added=list(filter(may_run, added)), removed=list(filter(may_run, removed)))
        for entry in added:
            if _redirects_to_folder(entry, self._remotes, _remotes(after)) and entry not in held.added:
                held.added.append(entry)
                held.removed += [old for old in removed if (old.header, old.key) == (entry.header, entry.key)]
        added, removed = _without(added, held.added), _without(removed, held.removed)
        if added or removed or not (held.added or held.removed):
            # It is written in place, since a new file would lose its mount in every sandbox.
            with _locked(self._path) as descriptor, open(descriptor, "r+b", closefd=False) as file:
                present = os.fsdecode(file.read())
                if present == self._agreed and not (held.added or held.removed):
                    text = theirs
                else:
                    text = git_config.edit(present, remove=removed + added, add=added)
                if _programs(text, may_run) == _programs(present, may_run):
                    file.seek(0)
                    file.write(os.fsencode(text))
                    file.truncate()
        return Written(added, held if held.added or held.removed else None)


def config_mounts(copies: dict[str, str]) -> Mounts:
    """Returns the mounts that show each config's copy. The empty folder that this needs stays, for other sessions."""
    mounts: Mounts = {}
    for path, folder in copies.items():
        with contextlib.suppress(OSError):
            os.mkdir(path + FOLDER_ENDING)
            os.chmod(path + FOLDER_ENDING, 0o755)
        if os.path.isdir(path + FOLDER_ENDING) and not os.path.islink(path + FOLDER_ENDING):
            mounts |= {path + FOLDER_ENDING: Mount("write", folder), path: Mount("read", folder + ".link")}
    return mounts


@contextlib.contextmanager
def _locked(path: str) -> Iterator[int]:
    """Opens a config under git's own lock."""
    if os.path.realpath(path) != path:
        raise FileNotFoundError(path)
    with contextlib.ExitStack() as stack:
        os.close(os.open(path + ".lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        stack.callback(os.unlink, path + ".lock")
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        stack.callback(os.close, descriptor)
        yield descriptor


def _text(path: str) -> str | None:
    file = read_tree(path).files.get(path)
    if file is None or file.mode == LINK or file.is_cut or len(file.content) > git_config.MAX_FILE_SIZE:
        return None
    return os.fsdecode(file.content)


def _remotes(entries: list[Entry]) -> set[str]:
    return {_subsection(entry) for entry in entries if (entry.section, entry.key) == ("remote", "url")}


def _subsection(entry: Entry) -> str:
    return entry.header.partition('"')[2].rpartition('"')[0]


def _redirects_to_folder(entry: Entry, earlier_remotes: set[str], remotes: set[str]) -> bool:
    """A push to a folder runs the hooks there, which a command may have written."""
    is_folder = entry.value.startswith("file:") or ":" not in entry.value.partition("/")[0]
    if entry.section == "remote" and entry.key in ("url", "pushurl"):
        return is_folder and _subsection(entry) in earlier_remotes
    return is_folder and entry.key in ("remote", "pushremote", "pushdefault") and entry.value not in {".", *remotes}


def _programs(text: str, may_run: Callable[[Entry], bool]) -> list[Entry]:
    return list(filter(may_run, git_config.parse(text)))


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    unwanted = set(others)
    return [entry for entry in entries if entry not in unwanted]
