"""Says which paths were touched since it was last asked, so that a call need not look at the whole project.

It rests on Linux's inotify. Each file is watched as well as its folder, which a write through another hard link would
pass by. A write through a memory map shows only once the map is gone, so `mapped_files` names the open maps.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import select
import signal
import struct
import sys
from collections import Counter

# Other file systems, such as network and shared ones, can change with no word to this kernel.
LOCAL_SYSTEMS = (b"ext4", b"xfs", b"btrfs", b"f2fs", b"zfs", b"bcachefs", b"tmpfs", b"overlay")
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200  # modify, attrib, close_write, both moves, create, delete
_OVERFLOW, _WATCH_GONE, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")


class Watch:
    """Follows changes through inotify. Once it `has_failed`, some path is not watched, so all must be compared."""

    _open: "set[Watch]" = set()

    def __init__(self) -> None:
        self.has_failed = False
        self._paths: dict[int, tuple[bytes, ...]] = {}  # A file with hard links in the project has several.
        self._versions: Counter[bytes] = Counter()  # A replaced file is watched until its last user lets go of it.
        self._touched: set[bytes] | None = set()
        with open("/proc/sys/fs/inotify/max_user_watches") as limit:
            # Editors draw on the same limit, so all tasks together take half of it at most.
            self._allowance = int(limit.read()) // 2 - sum(len(other._paths) for other in tuple(Watch._open))
        libc = ctypes.CDLL(None)
        self._add_watch = libc.inotify_add_watch
        if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            raise OSError("inotify is not available")
        self._descriptor = descriptor
        self._events = open(descriptor, "rb", buffering=0)  # noqa: SIM115 (`close` closes it)
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        Watch._open.add(self)

    def add(self, real_path: bytes, path: bytes) -> None:
        """Call this before a file or folder is read. It is reported as `path`, which for a folder ends in a slash."""
        if self.has_failed:
            return
        if len(self._paths) >= self._allowance:
            self.close()
        elif (number := self._add_watch(self._descriptor, real_path, _CHANGES)) >= 0:
            if path not in (known := self._paths.get(number, ())):
                self._paths[number] = (*known, path)
                self._versions[path] += 1
        elif os.access(real_path, os.R_OK):
            self.close()

    def is_quiet(self) -> bool:
        return not self.has_failed and self._touched == set() and not self._poll.poll(0)

    def peek(self) -> set[bytes] | None:
        """Returns the paths touched since the last `take`, or None if any may have been."""
        while not self.has_failed and (data := self._events.read(2**16)):
            at = 0
            while at < len(data):
                number, kind, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                if kind & _OVERFLOW:
                    self._touched = None
                elif kind & _WATCH_GONE:
                    self._versions.subtract(self._paths.pop(number, ()))
                elif self._touched is not None and (length or not kind & _IS_FOLDER):
                    name = data[at - length : at].rstrip(b"\0")
                    self._touched.update(path + name for path in self._paths.get(number, ()))
        return None if self.has_failed else self._touched

    def take(self) -> set[bytes] | None:
        touched, self._touched = self.peek(), set()
        return touched

    def may_be_mapped(self, real_path: bytes, path: bytes) -> bool:
        """Returns whether a program holds a replaced version of a file, or has the present one open for writing."""
        try:
            with open(os.open(real_path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
                # Linux refuses a read lease while a writer exists. If it breaks, the usual SIGIO would end us.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except FileNotFoundError:
            return self._versions[path] > 0
        except OSError:
            return True
        return self._versions[path] > 1

    def close(self) -> None:
        self.has_failed = True
        Watch._open.discard(self)
        self._events.close()


def open_watch(project: bytes) -> Watch | None:
    """Returns None where changes cannot be followed."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux" and _is_local(project):
            return Watch()
    return None


def _is_local(project: bytes) -> bool:
    """Returns whether all of the project lies on one local file system."""
    with open("/proc/self/mounts", "rb") as file:
        mounts = [line.split()[1:3] for line in file]
    nearest, system, inside = b"", b"", project.rstrip(b"/") + b"/"
    for escaped, kind in mounts:
        place = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped).rstrip(b"/") + b"/"
        if inside.startswith(place):
            nearest, system = (place, kind) if len(place) >= len(nearest) else (nearest, system)
        elif place.startswith(inside):
            return False
    return system in LOCAL_SYSTEMS


def mapped_files(project: bytes) -> list[bytes]:
    """Lists the files that a process can write through a memory map. It reads the maps of all, which is slow."""
    found, start = [], b" " + project + b"/"
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{process}/maps", "rb") as file:
            if start in (maps := file.read()):
                shared = (line for line in maps.split(b"\n") if start in line and line.split()[1].endswith(b"s"))
                found += [line.partition(start)[2].removesuffix(b" (deleted)") for line in shared]
    return found
