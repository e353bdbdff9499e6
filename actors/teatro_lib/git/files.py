"""Writes files as git records them, without following a link that a command may have put on the way."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from teatro_core.util.files import replacing

PLAIN, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000


class File(NamedTuple):
    """`mode` is one of the three that git records. The content of a file that `is_cut` only tells it from others."""

    mode: int
    content: bytes
    is_cut: bool = False


def put_path(path: str, file: File | None) -> None:
    """Replaces or removes the file at a real path."""
    put_file("/", path.removeprefix("/"), file, prune=False)


def put_file(root: str, name: str, file: File | None, prune: bool = True) -> None:
    """Replaces `name` below `root`. With None it is removed, and `prune` takes the folders left empty too."""
    *folders, last = name.split("/")
    with _opened(root, folders) as descriptors:
        parent = descriptors[-1]
        if file is None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(last, dir_fd=parent)
            with contextlib.suppress(OSError):
                for folder, above in reversed(list(zip(folders if prune else [], descriptors, strict=False))):
                    os.rmdir(folder, dir_fd=above)
            return
        with contextlib.suppress(OSError):
            os.rmdir(last, dir_fd=parent)
        draft = f".teatro-{os.urandom(6).hex()}"
        with replacing(last, draft, dir_fd=parent):
            if file.mode == LINK:
                os.symlink(file.content, draft, dir_fd=parent)
            else:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as stream:
                    os.fchmod(stream.fileno(), _permissions(parent, last, file))
                    stream.write(file.content)


def _permissions(parent: int, name: str, file: File) -> int:
    """Those of the file that is replaced, or else of its folder. The executor's umask would make everything private."""
    like = os.stat(parent).st_mode
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISREG(present := os.lstat(name, dir_fd=parent).st_mode):
            like = present
    mode = like & 0o664 | 0o600
    return mode | (mode & 0o444) >> 2 if file.mode == EXECUTABLE else mode


@contextlib.contextmanager
def _opened(root: str, folders: list[str]) -> Iterator[list[int]]:
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptors = [os.open(root, flags)]
    try:
        for folder in folders:
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, dir_fd=descriptors[-1])
                _share_like_parent(descriptors[-1], folder)
            descriptors.append(os.open(folder, flags, dir_fd=descriptors[-1]))
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _share_like_parent(parent: int, folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        os.fchmod(descriptor, os.stat(parent).st_mode & (stat.S_ISGID | 0o775))
    finally:
        os.close(descriptor)
