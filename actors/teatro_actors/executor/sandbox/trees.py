"""Reads small folders that a command may be changing at the same time, without following its links."""

import contextlib
import os
import stat
from typing import NamedTuple

from teatro_actors.executor.sandbox.stamps import Stamp, stamp_of
from teatro_lib.git.files import EXECUTABLE, LINK, PLAIN, File

MAX_FILES = 5000
MAX_BYTES = 8 * 2**20


class Tree(NamedTuple):
    """`files` are by absolute path. `stamps` cover the folders too. Past the limits, a tree is not `complete`."""

    files: dict[str, File]
    stamps: dict[str, Stamp]
    complete: bool


def read_tree(root: str) -> Tree:
    """`root` may be a single file, or missing."""
    files, paths, room, complete = {}, [root], MAX_BYTES, True
    stamps: dict[str, Stamp] = {root: None}
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            stamps[path] = stamp_of(status)
            mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN
            if stat.S_ISLNK(status.st_mode):
                files[path] = File(LINK, os.readlink(os.fsencode(path)))
            elif stat.S_ISDIR(status.st_mode) and len(paths) < MAX_FILES:
                paths += [f"{path}/{name}" for name in sorted(os.listdir(path))]
            elif stat.S_ISDIR(status.st_mode):
                complete = False
            elif stat.S_ISREG(status.st_mode) and (status.st_size > room or not os.access(path, os.R_OK)):
                files[path], complete = File(mode, b"%d" % status.st_ctime_ns, is_cut=True), False
            elif stat.S_ISREG(status.st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                    files[path] = File(mode, file.read(status.st_size))
                room -= status.st_size
    return Tree(files, stamps, complete)
