"""Keeps a project's files while a check runs, to see which it rewrites and to put those back."""

import difflib
import os
import stat
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from teatro_actors.executor.copies import listing
from teatro_actors.executor.quality.failures import steady
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import is_settled

MAX_FILE_BYTES = 10_000_000
MAX_TOTAL_BYTES = 1_000_000_000
MAX_DIFF_LINES = 20_000
# Writing these is a check's job, even where no rule ignores them.
OUTPUTS = (
    ".o",
    ".a",
    ".d",
    ".so",
    ".pyc",
    ".class",
    ".log",
    ".gcda",
    ".gcno",
    ".tsbuildinfo",
    ".coverage",
    ".eslintcache",
)
PROGRAM_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")

Stamp = tuple[int, int, int]
Place = tuple[int, int]  # This is an offset and a size.


class Rewrite(NamedTuple):
    """A file that was changed or, with no `after`, removed. `status` is the one that it had."""

    name: str
    status: os.stat_result
    before: bytes
    after: bytes | None

    def changed_lines(self) -> list[str]:
        """Empty if only times and the like differ, as in a report that each run writes anew."""
        if self.after is None:
            return ["removed"]
        old, new = (_lines(data) for data in (self.before, self.after))
        if b"\0" in self.before or max(len(old), len(new)) > MAX_DIFF_LINES:
            return ["changed"]
        lines = list(difflib.unified_diff(old, new, n=0))[2:]
        return [line for line in lines if not line.startswith("@@")]

    def has_outcome_of(self, other: "Rewrite") -> bool:
        if self.after is None or other.after is None or self.after == other.after:
            return self.after == other.after
        return _lines(self.after) == _lines(other.after)


def _lines(data: bytes) -> list[str]:
    return [steady(line) for line in data.decode(errors="surrogateescape").split("\n")]


class Scan:
    """Lists `root` once, for all that need it. `statuses` are those of the files that git does not ignore."""

    def __init__(self, root: str, workspace: Workspace) -> None:
        self.root, self.began = root, time.time_ns()
        self.items = list(listing.items(root, workspace))
        self.statuses: dict[str, os.stat_result] = {}
        for name, entry, kind in self.items:
            if kind == "file" and entry.is_file(follow_symlinks=False) and not name.endswith(OUTPUTS):
                try:
                    self.statuses[name] = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
        self.stamps = {name: _stamp(status) for name, status in self.statuses.items()}

    def differences(self, earlier: "Scan") -> set[str]:
        """Returns the files that were created, written or removed since an earlier scan."""
        return {name for name, _ in self.stamps.items() ^ earlier.stamps.items()}

    def changed_names(self, earlier: "Scan") -> set[str]:
        """Returns the differences but for compiled programs."""
        return {name for name in self.differences(earlier) if not _is_program(_read(f"{self.root}/{name}", 4))}


def _is_program(data: bytes | None) -> bool:
    return data is not None and data.startswith(PROGRAM_MARKS)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ctime_ns, status.st_size, status.st_ino


class Contents:
    """Holds files' contents in one file that has no name. `places` has the versions that need not be read again."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0
        self.places: dict[str, tuple[Stamp, Place]] = {}
        self._lock = threading.Lock()

    def add(self, path: str) -> Place | None:
        """Returns None for a compiled program, and for what cannot be read."""
        data = _read(path)
        if data is None or _is_program(data):
            return None
        with self._lock:
            self.size += self._file.write(data)
            return self.size - len(data), len(data)

    def read(self, place: Place) -> bytes:
        with self._lock:
            self._file.flush()
        return os.pread(self._file.fileno(), place[1], place[0])


class _ProjectContents:
    """Session state, so that the next check reads only the files that have changed."""

    contents: Contents | None = None


def _contents_for(root: str, workspace: Workspace) -> Contents:
    if root != workspace.options.project:
        return Contents(workspace.home.file("run"))
    kept = workspace.state(_ProjectContents)
    if kept.contents is None or kept.contents.size > MAX_TOTAL_BYTES // 2:  # Much of it may be old versions.
        kept.contents = Contents(workspace.home.file("run"))
    return kept.contents


class OriginalChangedError(Exception):
    """A check wrote a file of a copy, and the project no longer has that file as it was copied."""


class Snapshot:
    """Knows what the files of `scan` hold.

    With `copy`, it is of a fresh copy of them in that folder. The originals then tell what its files held, so none
    is read before a check has written it.
    """

    def __init__(self, scan: Scan, workspace: Workspace, copy: str = "") -> None:
        self._root, self._scan = copy or scan.root, scan
        self._kept: dict[str, tuple[os.stat_result, Place | None]] = {}
        self._too_large: dict[str, os.stat_result] = {}
        self._contents = _contents_for(self._root, workspace)
        for name, listed in scan.statuses.items():
            status = _status(f"{copy}/{name}") if copy else listed
            if status is None or not stat.S_ISREG(status.st_mode):
                continue
            if status.st_size > MAX_FILE_BYTES:
                self._too_large[name] = status
            elif copy and status.st_mtime_ns == listed.st_mtime_ns and status.st_size == listed.st_size:
                self._kept[name] = status, None
            else:
                self._keep(name, status)

    def _keep(self, name: str, status: os.stat_result) -> None:
        stamp, known = _stamp(status), self._contents.places.get(name)
        if known and known[0] == stamp:
            self._kept[name] = status, known[1]
        elif self._contents.size > MAX_TOTAL_BYTES:
            self._too_large[name] = status
        elif place := self._contents.add(f"{self._root}/{name}"):
            self._kept[name] = status, place
            if is_settled(status.st_ctime_ns, self._scan.began):
                self._contents.places[name] = stamp, place

    def rewrites(self, suspects: Iterable[str] | None = None) -> list[Rewrite]:
        """`suspects` are the only files that may have changed, if a later scan has shown that."""
        found = []
        for name in self._kept if suspects is None else self._kept.keys() & suspects:
            (status, place), path = self._kept[name], f"{self._root}/{name}"
            if _has_changed(path, status):
                before = self._contents.read(place) if place else self._original(name)
                # A check could leave a link to a file that it may not read itself.
                after = _read(path) if os.path.realpath(path) == path else None
                if before != after and not _is_program(before):
                    found.append(Rewrite(name, status, before, after))
        return sorted(found, key=lambda rewrite: rewrite.name)

    def _original(self, name: str) -> bytes:
        path = f"{self._scan.root}/{name}"
        data = _read(path)
        if data is None or _has_changed(path, self._scan.statuses[name]):
            raise OriginalChangedError
        return data

    def changed_without_copy(self) -> list[str]:
        return [name for name, status in self._too_large.items() if _has_changed(f"{self._root}/{name}", status)]


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _has_changed(path: str, then: os.stat_result) -> bool:
    now = _status(path)
    return now is None or _stamp(now) != _stamp(then)


def put_back(rewrite: Rewrite, root: str) -> bool:
    """Does nothing if the file has changed again. Its time is restored too, since make goes by that."""
    path, status = f"{root}/{rewrite.name}", rewrite.status
    if os.path.realpath(path) != path or _read(path) != rewrite.after:
        return False
    if rewrite.after is None and os.path.lexists(path):
        return False
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
            file.write(rewrite.before)
        os.chmod(path, stat.S_IMODE(status.st_mode))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    except PermissionError:
        return False
    return True


def _read(path: str, size: int = -1) -> bytes | None:
    """Reads a regular file, and returns None for anything else."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read(size) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except OSError:
        return None
