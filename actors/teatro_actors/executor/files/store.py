"""The one way in which file tools read content, and the changes that they plan."""

import errno
import io
import os
import stat
from typing import BinaryIO, Literal

from msgspec import Struct

from teatro_actors.executor.tool import ToolError

MAX_FILE_SIZE = 16_000_000  # of those that are held in memory whole

Kind = Literal["missing", "file", "folder", "link", "special"]


class Write(Struct, frozen=True):
    """New content for a file. `before` is None if it is created, and `after` if it is deleted.

    With `keep`, the old bytes are saved for `recall`. `like` is a file whose metadata a new file takes.
    """

    path: str
    before: bytes | None
    after: bytes | None
    keep: bool = False
    like: str = ""


class Move(Struct, frozen=True):
    """Moves a file, link or folder to a path that is free.

    With `new_link`, which is where that leads, `path` is only Teatro's own draft of a link that is made at `target`.
    """

    path: str
    target: str
    new_link: str = ""


class Remove(Struct, frozen=True):
    """Removes a link or an empty folder."""

    path: str


Change = Write | Move | Remove


class Store:
    """Files as they are on disk. Every method takes real paths, and blocks."""

    def kind(self, path: str) -> Kind:
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return "missing"
        kinds: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
        return kinds.get(stat.S_IFMT(mode), "special")

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder))

    def open(self, path: str) -> BinaryIO:
        """Opens a regular file. Anything else is refused, as reading it may never end."""
        kind = self.kind(path)
        if kind == "missing":
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        if kind != "file":
            what = {"folder": "a folder", "link": "a link that leads nowhere"}.get(kind, "a pipe, socket or device")
            raise ToolError(f"{path} is {what}, not a regular file.")
        return self._open(path)

    def read(self, path: str, largest: int = MAX_FILE_SIZE) -> bytes | None:
        """A whole file, or None if there is none."""
        try:
            file = self.open(path)
        except FileNotFoundError:
            return None
        with file:
            data = whole(file, largest)
        if data is None:
            raise ToolError(f"{path} is over {largest // 10**6} MB, too large for this tool. Use bash.")
        return data

    def origin(self, path: str) -> str:
        """Where on disk a file's content lies, or nothing if it is only staged."""
        return path

    def staged_files(self, folder: str) -> list[str]:
        """The files below a folder that a search of the disk would miss or misread."""
        return []

    def _open(self, path: str) -> BinaryIO:
        return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")


def whole(file: BinaryIO, largest: int = MAX_FILE_SIZE) -> bytes | None:
    """All of a file, or None if it is too large to hold."""
    size = len(file.getbuffer()) if isinstance(file, io.BytesIO) else os.fstat(file.fileno()).st_size
    return None if size > largest else file.read()
