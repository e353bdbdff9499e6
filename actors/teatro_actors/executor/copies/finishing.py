"""The last steps in making a copy to work in, and its removal."""

import fcntl
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from teatro_actors.executor.copies import listing
from teatro_actors.executor.copies.copier import BUILD_FOLDER, Copier
from teatro_actors.executor.files.paths import printable
from teatro_actors.executor.scratch import REMOVE
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Text
from teatro_core.runtime.home import Home
from teatro_core.util.files import write_private
from teatro_core.util.wording import first_few
from teatro_lib.git.program import CACHES

SETUP_SECONDS = 1800
MAX_NAMED = 5
CLOCK_TICK_SECONDS = 0.011  # Files' times advance in steps of up to this.
REMOVAL_SECONDS = 0.2  # A removal that takes longer goes on in the background.


def what_is_missing(copier: Copier) -> str:
    """Names the large things that were left out. A build's output goes without saying."""
    paths = (path for path in copier.too_large if not (copier.is_secret(path) or copier.is_hidden(path)))
    wanted = (path for path in paths if not BUILD_FOLDER.fullmatch(os.path.basename(path)))
    names = [printable(path.removeprefix(copier.project + "/")) for path in wanted]
    if not names or copier.workspace.options.copy_setup:
        return ""
    shown = first_few(names, MAX_NAMED)
    return f"These ignored paths are too large to copy: {shown}. The setting worktree.setup can provide them."


async def run_setup(workspace: Workspace) -> tuple[str, Text]:
    """Runs `worktree.setup` in the workspace's project. If it fails, returns a sentence on that, and its output.

    The user chose the command, so it needs no approval, even for the network. It belongs to no one task.
    """
    options, name = workspace.options, f"setup:{workspace.options.project}"
    if not options.copy_setup:
        return "", ()
    options = replace(options, folder=options.project, approvals="ask", mode="agent", dry_run=False)
    own = Workspace(workspace.home, options, workspace.environment, name, name, options.project, {})
    own.commands = workspace.commands
    try:
        ran = await own.run_command(options.copy_setup, timeout=SETUP_SECONDS)
    finally:
        commands_of(own).launcher.end_task(name, kill=True)
    if ran.status == 0:
        return "", ()
    end = f"was stopped after {SETUP_SECONDS} s" if ran.status is None else f"failed with exit code {ran.status}"
    return f"worktree.setup {end}.", ran.text


def mark_ready(path: str, content: str = "") -> None:
    """Writes a file whose time is later than that of all that the copy began with."""
    time.sleep(CLOCK_TICK_SECONDS)
    write_private(path, content.encode(), sync=False)


def changed_after(mark: str, root: str, names: Iterable[str]) -> Iterator[str]:
    """Yields those of the ignored `names` in which anything but a cache was written since `mark_ready`."""
    since = os.stat(mark).st_mtime_ns
    for name in names:
        path = os.path.join(root, name.rstrip("/"))
        if set(name.split("/")).isdisjoint(CACHES) and os.path.lexists(path):
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            inner = listing.below(path, frozenset(CACHES)) if is_folder else ()
            files = (entry.path for entry in inner if not entry.is_dir(follow_symlinks=False)) if is_folder else [path]
            if any(os.lstat(file).st_ctime_ns >= since for file in files):
                yield name


def throw_away(paths: Iterable[str], copies: str) -> None:
    """Takes paths away at once, through a folder in `copies`. It also empties what an earlier call left there."""
    trash = os.path.join(copies, ".trash")
    paths = [path for path in paths if os.path.lexists(path)]
    if not paths:
        return
    os.makedirs(trash, 0o700, exist_ok=True)
    with ExitStack() as stack:
        with _locked(trash):  # No other call may see the new folder before it is locked.
            stale = [entry.path for entry in os.scandir(trash) if _is_abandoned(entry.path)]
            folder = tempfile.mkdtemp(dir=trash)
            lock = stack.enter_context(_locked(folder))
        for number, path in enumerate(paths):
            with suppress(FileNotFoundError):
                os.rename(path, f"{folder}/{number}")
        command, environment = ["/bin/sh", "-c", REMOVE, "sh", folder, *stale], {"PATH": os.defpath}
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True, pass_fds=[lock]
        )
    waiting = threading.Thread(target=process.wait, daemon=True)
    waiting.start()
    waiting.join(REMOVAL_SECONDS)


@contextmanager
def _locked(folder: str, flags: int = 0) -> Iterator[int]:
    """A process that inherits the descriptor holds the lock until it ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        except OSError:
            if flags:  # Otherwise the file system cannot lock a folder, as NFS cannot, and the removal goes on.
                raise
        yield descriptor
    finally:
        os.close(descriptor)


def _is_abandoned(folder: str) -> bool:
    """Whether the process that was to remove it has ended. Where there are no locks, its age tells."""
    with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
        return True
    with suppress(FileNotFoundError):
        return time.time() - os.lstat(folder).st_mtime > 3600
    return False


def remove_store(home: Home, copy: str) -> None:
    """Removes a copy's checkpoints and the like. If it has a journal, 0.1.0 or the user kept sessions there."""
    if not os.path.exists(home.project_store(copy) + "/journal.db"):
        throw_away([home.project_store(copy)], home.file("run"))
