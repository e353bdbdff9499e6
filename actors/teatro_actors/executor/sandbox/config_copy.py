"""Keeps the copy of a repository's config that bubblewrap shows to commands, so that git can write what runs nothing.

Git replaces a config by renaming, which a mounted file refuses. It does follow a link, so commands see the config as a
link into a folder beside it, where the copy is mounted.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from teatro_actors.executor.sandbox.layout import Mount, Mounts
from teatro_actors.executor.sandbox.local_remotes import redirects, remote_names
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.trees import read_tree
from teatro_lib.git import git_config
from teatro_lib.git.files import LINK, PLAIN, File, put_file
from teatro_lib.git.git_config import Entry
from teatro_lib.git.held import Held

NAMES = ("config", "config.worktree")
FOLDER_ENDING = ".sandbox"
LOCK_TRIES = 20


class Written(NamedTuple):
    """The entries of a command that were `applied` to the config, and its change to those that may run a program."""

    applied: list[Entry]
    held: Held | None


class ConfigCopy:
    """`is_writable` says whether a command could write the folder at a remote's address."""

    def __init__(self, path: str, folder: str, is_writable: Callable[[str], bool]) -> None:
        self._path, self.folder, self._is_writable = path, folder, is_writable
        self._copy = f"{folder}/config"
        os.makedirs(folder)
        # The link is relative, so that a copy of the whole repository gets a config of its own.
        os.symlink(f"{os.path.basename(path)}{FOLDER_ENDING}/config", folder + ".link")
        self._agreed = ""  # what both sides last held
        self._stamps = Stamps([path, self._copy])
        self._is_due = True
        self._remotes: set[str] = set()  # all that the config has had
        self._lock = _share(os.path.dirname(path))

    def close(self) -> None:
        """Removes the empty folders beside the config, unless another sandbox, of any home, has a mount on them."""
        if self._lock is None:
            return
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name in NAMES:
                with contextlib.suppress(OSError):
                    os.rmdir(name + FOLDER_ENDING, dir_fd=self._lock)
        os.close(self._lock)
        self._lock = None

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
        self._remotes |= remote_names(before)
        held = Held(self._path, added=list(filter(may_run, added)), removed=list(filter(may_run, removed)))
        for entry in redirects(before, after, self._remotes, self._is_writable):
            if entry not in held.added:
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
    """Returns the mounts that show each config's copy. `ConfigCopy.close` removes the empty folder that this needs."""
    mounts: Mounts = {}
    for path, folder in copies.items():
        with contextlib.suppress(OSError):
            os.mkdir(path + FOLDER_ENDING)
            os.chmod(path + FOLDER_ENDING, 0o755)
        if os.path.isdir(path + FOLDER_ENDING) and not os.path.islink(path + FOLDER_ENDING):
            mounts |= {path + FOLDER_ENDING: Mount("write", folder), path: Mount("read", folder + ".link")}
    return mounts


def _share(folder: str) -> int | None:
    """Takes a shared lock on git's folder. It never blocks for long, since a command can lock that folder too."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    for _ in range(LOCK_TRIES):
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return descriptor
        time.sleep(0.001)
    os.close(descriptor)
    return None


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


def _programs(text: str, may_run: Callable[[Entry], bool]) -> list[Entry]:
    return list(filter(may_run, git_config.parse(text)))


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    unwanted = set(others)
    return [entry for entry in entries if entry not in unwanted]
