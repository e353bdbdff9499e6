"""Temporary folders for sandboxed programs. A link in the home lets the next executor clear up after a kill."""

import contextlib
import os
import shutil
import tempfile

from teatro_core.runtime.home import Home


class Scratch:
    def __init__(self, home: Home, purpose: str, parent: str | None = None) -> None:
        self.path = os.path.realpath(tempfile.mkdtemp(prefix=f"teatro-{purpose}-", dir=parent))
        self._link = home.file("run", "scratch", f"{os.getpid()}-{os.path.basename(self.path)}")
        os.makedirs(os.path.dirname(self._link), 0o700, exist_ok=True)
        os.symlink(self.path, self._link)

    def remove(self) -> None:
        _remove(self._link)


def remove_leftovers(links: list[str]) -> None:
    for link in links:
        if not os.path.basename(link).startswith(f"{os.getpid()}-"):
            _remove(link)


def _remove(link: str) -> None:
    with contextlib.suppress(OSError):
        path = os.readlink(link)
        shutil.rmtree(path, ignore_errors=True)
        for folder, inner, _ in os.walk(path) if not os.path.islink(path) else ():  # what is left is read-only
            for each in (folder, *(os.path.join(folder, name) for name in inner)):
                if not os.path.islink(each):
                    os.chmod(each, 0o700)
        shutil.rmtree(path, ignore_errors=True)
        if not os.path.lexists(path):
            os.unlink(link)
