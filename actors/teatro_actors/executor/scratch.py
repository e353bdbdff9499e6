"""Temporary folders for sandboxed programs. A link in the home lets the next executor clear up after a kill."""

import asyncio
import contextlib
import os
import subprocess
import tempfile

from teatro_core.runtime.home import Home

REMOVE = 'rm -rf "$@" || { chmod -R u+rwX "$@"; rm -rf "$@"; }'  # Go, for one, makes folders read-only.

_being_removed: set[str] = set()


class Scratch:
    def __init__(self, home: Home, purpose: str, parent: str | None = None) -> None:
        self.path = os.path.realpath(tempfile.mkdtemp(prefix=f"teatro-{purpose}-", dir=parent))
        self._link = home.file("run", "scratch", f"{os.getpid()}-{os.path.basename(self.path)}")
        os.makedirs(os.path.dirname(self._link), 0o700, exist_ok=True)
        os.symlink(self.path, self._link)

    def remove(self) -> None:
        _remove(self._link)
        _being_removed.discard(self._link)

    def remove_soon(self) -> None:
        """Leaves it to a thread, since a large folder takes a while."""
        _being_removed.add(self._link)
        asyncio.get_running_loop().run_in_executor(None, self.remove)


def finish_removals() -> None:
    """The process does not wait for its threads when it ends."""
    for link in list(_being_removed):
        _remove(link)


def remove_leftovers(links: list[str]) -> None:
    for link in links:
        if not os.path.basename(link).startswith(f"{os.getpid()}-"):
            _remove(link)


def _remove(link: str) -> None:
    with contextlib.suppress(OSError):
        path = os.readlink(link)
        # In a thread of this process, each of a large folder's files would hold up the other threads.
        command, quiet = ["/bin/sh", "-c", REMOVE, "sh", path], subprocess.DEVNULL
        subprocess.run(command, env={"PATH": os.defpath}, stdin=quiet, stdout=quiet, stderr=quiet, check=False)
        if not os.path.lexists(path):
            os.unlink(link)
