"""Runs the worker's process, which `teatro worker` becomes. Its argument is the pipe that holds its setup."""

import ctypes
import glob
import itertools
import os
import shutil
import sys
from contextlib import suppress

import msgspec

from teatro_actors.executor.kept import DAY, age
from teatro_actors.executor.worker.actor import Worker
from teatro_actors.executor.worker.copies import Copies, clear
from teatro_core.installation import separate_files
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.runtime import startup
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import try_lock
from teatro_core.transport.actor import Boot
from teatro_core.transport.curve import RemoteLink, fork_watcher
from teatro_core.transport.link import decoders
from teatro_lib.git.program import checkouts_folder, find_program
from teatro_lib.worker_setup import WorkerSetup

SET_DUMPABLE = 4


def main() -> int:
    if sys.platform == "linux":  # Then not even a command without a sandbox can read the key in this process.
        ctypes.CDLL(None).prctl(SET_DUMPABLE, ctypes.c_ulong(0))
    with open(int(sys.argv[1]), "rb") as pipe:
        setup = msgspec.msgpack.decode(pipe.read(), type=WorkerSetup)
    if failure := separate_files():
        print(f"teatro: {failure}", file=sys.stderr)
    token = fork_watcher(setup.credentials)
    home = _free_home(Home())
    _prune_abandoned(Home())
    folder = _copies_folder(home)
    find_program("git", os.environ, folder)
    clear(folder)
    os.makedirs(folder, 0o700, exist_ok=True)
    link = RemoteLink(setup.credentials, decoders(Worker.accepts), setup.labels, setup.capacity, token)
    boot = Boot(link.name, home.path, "", startup.fingerprint(), lifeline=os.pipe()[0])
    worker = Worker(boot, link, Copies(folder, setup.root, dict(os.environ)), dict(os.environb), setup.private)
    worker.run()
    if worker.refusal:
        raise TeatroError(worker.refusal)
    return 0


def _free_home(users: Home) -> Home:
    """Returns a home that no other worker on this machine uses, and locks it until the process ends."""
    for number in itertools.count(1):
        home = Home(users.file("workers", str(number)))
        os.makedirs(home.run, 0o700, exist_ok=True)
        if try_lock(home) is not None:
            break
    shutil.rmtree(home.file("projects"), ignore_errors=True)  # of the copies that go too
    return home


def _prune_abandoned(users: Home) -> None:
    """Removes what was left by killed workers whose place no other has taken."""
    for home in map(Home, glob.glob(glob.escape(users.file("workers")) + "/*")):
        with suppress(OSError):
            folder = _copies_folder(home)
            paths = [folder, *glob.glob(glob.escape(folder) + "/objects/*")]
            if min(map(age, paths)) > KEPT_DAYS * DAY and (lock := try_lock(home)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                shutil.rmtree(home.file("projects"), ignore_errors=True)
                os.close(lock)


def _copies_folder(home: Home) -> str:
    return checkouts_folder("workers", home, home.path, os.environ)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (TeatroError, OSError) as error:
        print(f"teatro: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
