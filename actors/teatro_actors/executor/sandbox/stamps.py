"""Tells cheaply whether any of some paths has changed. It runs before and after every command."""

import os
import stat
import time
from collections.abc import Iterable, Mapping

from teatro_core.util.files import is_settled

CLOCK_TICK_NS = 10_000_000  # file times may lag the clock by this much

Stamp = tuple[int, int, int, int] | None


class Stamps:
    """Remembers how paths were. Without `folder_times`, only a regular file's content and a path's kind count.

    `earlier` are stamps from before the paths were read, so that a change during the reading is not missed.
    """

    def __init__(
        self, paths: Iterable[str], folder_times: bool = True, earlier: Mapping[str, Stamp] | None = None
    ) -> None:
        self._folder_times = folder_times
        stamps = {path: _stamp(path, folder_times) for path in paths} | dict(earlier or {})
        self._present: dict[str, Stamp] = {path: stamp for path, stamp in stamps.items() if stamp}
        # Most paths are absent, and stay so while the nearest folder above them is unchanged.
        self._absent: dict[str, set[str]] = {}
        self._folders: dict[str, int] = {}
        for path in stamps.keys() - self._present.keys():
            folder, name = os.path.split(path)
            while not os.path.lexists(folder):
                folder, name = os.path.split(folder)
            if os.path.isdir(folder):
                self._absent.setdefault(folder, set()).add(os.path.join(folder, name))
            else:
                self._present[folder] = _stamp(folder, folder_times)

    def changed(self) -> bool:
        if any(_stamp(path, self._folder_times) != stamp for path, stamp in self._present.items()):
            return True
        for folder, paths in self._absent.items():
            try:
                changed_at = os.stat(folder).st_ctime_ns
            except OSError:
                return True
            if changed_at != self._folders.get(folder):
                settled = is_settled(changed_at, time.time_ns())
                if any(os.access(path, os.F_OK, follow_symlinks=False) for path in paths):
                    return True
                if settled:
                    self._folders[folder] = changed_at
        return False


def _stamp(path: str, folder_times: bool) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return stamp_of(status, folder_times)


def stamp_of(status: os.stat_result, folder_times: bool = True) -> Stamp:
    if folder_times or stat.S_ISREG(status.st_mode):
        return status.st_ino, status.st_mode, status.st_ctime_ns, status.st_size
    return status.st_ino, status.st_mode, 0, 0
