"""Reads and writes small folders that a command may be changing at the same time, without following its links."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from teatro_actors.executor.sandbox.stamps import Stamp, stamp_of

MAX_FILES = 5000
MAX_BYTES = 8 * 2**20
PLAIN, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000


class File(NamedTuple):
    """`mode` is one of the three that git records. The content of a file that `is_cut` only tells it from others."""

    mode: int
    content: bytes
    is_cut: bool = False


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
            elif stat.S_ISREG(status.st_mode) and status.st_size > room:
                files[path], complete = File(mode, b"%d" % status.st_ctime_ns, is_cut=True), False
            elif stat.S_ISREG(status.st_mode):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                    files[path] = File(mode, file.read(status.st_size))
                room -= status.st_size
    return Tree(files, stamps, complete)


def put_file(root: str, name: str, file: File | None) -> None:
    """Replaces `name` below `root`. With None it is removed, and so are the folders that this leaves empty."""
    *folders, last = name.split("/")
    with _opened(root, folders) as descriptors:
        parent = descriptors[-1]
        if file is None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(last, dir_fd=parent)
            with contextlib.suppress(OSError):
                for folder, above in reversed(list(zip(folders, descriptors, strict=False))):
                    os.rmdir(folder, dir_fd=above)
            return
        with contextlib.suppress(OSError):
            os.rmdir(last, dir_fd=parent)
        draft = f".teatro-{os.urandom(6).hex()}"
        if file.mode == LINK:
            os.symlink(file.content, draft, dir_fd=parent)
        else:
            mode = 0o777 if file.mode == EXECUTABLE else 0o666
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as stream:
                stream.write(file.content)
        try:
            os.replace(draft, last, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            os.unlink(draft, dir_fd=parent)
            raise


@contextlib.contextmanager
def _opened(root: str, folders: list[str]) -> Iterator[list[int]]:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptors = [os.open(root, flags)]
    try:
        for folder in folders:
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, dir_fd=descriptors[-1])
            descriptors.append(os.open(folder, flags, dir_fd=descriptors[-1]))
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
