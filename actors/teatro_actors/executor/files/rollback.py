"""A log of the steps of a change to the disk, by which this executor or the next one takes it back."""

import fcntl
import os
import shutil
from contextlib import suppress

import msgspec
from msgspec import Struct

from teatro_core.runtime.home import Home
from teatro_core.util.files import replacing


class MakeFolder(Struct, tag=True):
    path: bytes


class MakeTemporary(Struct, tag=True):
    path: bytes


class Rename(Struct, tag=True):
    path: bytes
    target: bytes


class SetContent(Struct, tag=True):
    """`before` is None for a new file. The content is swapped in from `temporary`, or else written in place."""

    path: bytes
    before: bytes | None
    after: bytes
    temporary: bytes | None


class Commit(Struct, tag=True):
    """The change stands. What it has set aside is still to be removed."""

    set_aside: list[bytes]


Step = MakeFolder | MakeTemporary | Rename | SetContent | Commit
_LENGTH_BYTES = 8


class RollbackLog:
    """Each step is logged before it is made. The log is not synced: it outlives a process, but not a power cut."""

    def __init__(self, home: Home) -> None:
        self._path = home.file("run", "changes", os.urandom(8).hex())
        self._descriptor: int | None = None
        self._steps: list[tuple[int, Step]] = []  # each with its offset
        self._size = 0

    def add(self, step: Step) -> None:
        if self._descriptor is None:
            self._descriptor = _create(self._path)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        body = msgspec.msgpack.encode(step)
        record, written = len(body).to_bytes(_LENGTH_BYTES) + body, 0
        while written < len(record):
            written += os.pwrite(self._descriptor, record[written:], self._size + written)
        self._steps.append((self._size, step))
        self._size += written

    def close(self) -> None:
        """Ends a change that stands."""
        if self._descriptor is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._path)
            os.close(self._descriptor)
            self._descriptor = None

    def settle(self) -> None:
        """Finishes the change if it was committed, and else takes back all of it that can be."""
        if self._steps and isinstance(last := self._steps[-1][1], Commit):
            for path in last.set_aside:
                with suppress(OSError):
                    _remove(path)
            self._steps.clear()
        while self._steps and self._descriptor is not None:
            offset, step = self._steps.pop()
            with suppress(OSError):
                _take_back(step)
            os.ftruncate(self._descriptor, offset)  # After another kill, only one step is taken back twice.
        self.close()

    def adopt(self, path: str) -> None:
        """Takes over another log, unless its executor is alive and holds the lock."""
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._path, self._descriptor = path, os.dup(file.fileno())
            with suppress(msgspec.DecodeError):  # A record that is cut short names a step that was not begun.
                while True:
                    offset = file.tell()
                    body = file.read(min(int.from_bytes(file.read(_LENGTH_BYTES)), os.fstat(file.fileno()).st_size))
                    self._steps.append((offset, msgspec.msgpack.decode(body, type=Step)))


def recover(home: Home) -> None:
    """Settles the changes that a killed executor left unfinished."""
    for entry in list(os.scandir(home.file("run", "changes"))):
        with suppress(OSError):
            log = RollbackLog(home)
            log.adopt(entry.path)
            log.settle()


def overwrite(path: str | bytes, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
        file.write(data)
        file.truncate()


def write_temporary(temporary: str, data: bytes, like: str, umask: int = 0o077) -> None:
    """Makes a new file, with the metadata of `like` if that names one."""
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
        if not like:
            os.fchmod(file.fileno(), 0o666 & ~umask)
    if like:
        status = os.stat(like)
        os.chown(temporary, status.st_uid, status.st_gid)
        shutil.copystat(like, temporary)
        os.utime(temporary)  # Build tools must see the file as new.


def _create(path: str) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def _take_back(step: Step) -> None:
    """A step may have been made, half made or not begun, and the user may have changed the file since."""
    match step:
        case MakeFolder(path):
            os.rmdir(path)
        case MakeTemporary(path):
            _remove(path)
        case Rename(path, target) if not os.path.lexists(path):
            os.rename(target, path)
        case SetContent(path, None, after, _) if _content(path) == after:
            os.unlink(path)
        case SetContent(path, bytes(before), after, bytes(temporary)) if _content(path) == after:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
            with replacing(path, temporary):
                write_temporary(os.fsdecode(temporary), before, os.fsdecode(path))
        case SetContent(path, bytes(before), after, None) if _is_mixture(_content(path), before, after):
            overwrite(path, before)


def _content(path: bytes) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        return file.read()


def _is_mixture(data: bytes, before: bytes, after: bytes) -> bool:
    """Whether writing `after` over `before`, or back again, can have left `data`."""
    shorter, longer = sorted((before, after), key=len)
    if len(data) < len(shorter) or not longer.startswith(data[len(shorter) :], len(shorter)):
        return False
    return data == after or all(byte in (old, new) for byte, old, new in zip(data, before, after, strict=False))


def _remove(path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.unlink(path)
