"""The worker's process, which `teatro worker` becomes. Its argument is the pipe that holds its setup."""

import fcntl
import itertools
import os
import shutil
import sys

import msgspec

from teatro_actors.executor.remote.copies import Copies
from teatro_actors.executor.remote.worker import Worker
from teatro_core import startup
from teatro_core.actor import Boot
from teatro_core.errors import TeatroError
from teatro_core.git.program import checkouts_folder, find_program
from teatro_core.home import Home
from teatro_core.link import decoders
from teatro_core.peers.link import RemoteLink, fork_watcher
from teatro_core.peers.worker import WorkerSetup


def main() -> int:
    with open(int(sys.argv[1]), "rb") as pipe:
        setup = msgspec.msgpack.decode(pipe.read(), type=WorkerSetup)
    token = fork_watcher(setup.credentials)
    home = _free_home(Home())
    folder = checkouts_folder("workers", home, home.path, os.environ)
    find_program("git", os.environ, folder)
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder, 0o700)
    link = RemoteLink(setup.credentials, decoders(Worker.accepts), setup.labels, setup.capacity, token)
    boot = Boot(link.name, home.path, "", startup.fingerprint(), lifeline=os.pipe()[0])
    worker = Worker(boot, link, Copies(folder, setup.root, dict(os.environ)), dict(os.environb), setup.private)
    worker.run()
    if worker.refusal:
        raise TeatroError(worker.refusal)
    return 0


def _free_home(users: Home) -> Home:
    """Each worker on a machine has its own, locked until the process ends."""
    for number in itertools.count(1):
        home = Home(users.file("workers", str(number)))
        os.makedirs(home.run, 0o700, exist_ok=True)
        lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(lock)
    shutil.rmtree(home.file("projects"), ignore_errors=True)  # of the copies that go too
    return home


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (TeatroError, OSError) as error:
        print(f"teatro: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
