"""The files as they would be after a list of changes, while the disk stays as it is."""

import errno
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from teatro_actors.executor.files.store import Change, Kind, Move, Remove, Store, Write
from teatro_core.util.project import is_within


class Overlay(Store):
    """`is_barred` tells the paths whose content must not appear under another name by way of a move."""

    def __init__(self, changes: Iterable[Change], is_barred: Callable[[str], bool]) -> None:
        self.changes = list(changes)
        self._is_barred = is_barred

    def kind(self, path: str) -> Kind:
        place = self._locate(path)
        if isinstance(place, bytes):
            return "file"
        if place in ("missing", "folder"):
            return "missing" if place == "missing" else "folder"
        return super().kind(place)

    def names(self, folder: str) -> list[str]:
        if self.kind(folder) != "folder":
            raise NotADirectoryError(errno.ENOTDIR, "There is no such folder", folder)
        names, earlier = set[str](), folder
        for change in reversed(self.changes):
            made = _destination(change)
            if isinstance(change, Move) and is_within(earlier, made):
                earlier = change.path + earlier[len(made) :]
            elif made != earlier and is_within(made, earlier):
                names.add(made[len(earlier) :].lstrip("/").partition("/")[0])
        with suppress(FileNotFoundError, NotADirectoryError):
            names.update(os.listdir(earlier))
        return sorted(name for name in names if self.kind(os.path.join(folder, name)) != "missing")

    def origin(self, path: str) -> str:
        place = self._locate(path)
        return place if isinstance(place, str) and os.path.isabs(place) else ""

    def staged_files(self, folder: str) -> list[str]:
        places = {_destination(change) for change in self.changes}
        tops = {max(place, folder, key=len) for place in places if is_within(place, folder) or is_within(folder, place)}
        return sorted({path for top in tops for path in self._files_below(top) if self.origin(path) != path})

    def add(self, change: Change) -> None:
        """Writes to one file become one, unless a change between them depends on the file."""
        if isinstance(change, Remove) and self.kind(change.path) == "missing":
            return  # the folder existed only for files that were staged and then deleted
        latest_first = reversed(range(len(self.changes)))
        index = next((index for index in latest_first if _depends_on(self.changes[index], change.path)), None)
        earlier = None if index is None else self.changes[index]
        if index is None or not (
            isinstance(earlier, Write) and isinstance(change, Write) and earlier.path == change.path
        ):
            self.changes.append(change)
            return
        merged = Write(change.path, earlier.before, change.after, earlier.keep or change.keep, earlier.like)
        self.changes[index : index + 1] = [merged] if merged.before != merged.after else []

    def fits(self, change: Change) -> bool:
        """Whether the files are as a change expects them. It must not lead through a link, or through a file."""
        for folder in {os.path.dirname(change.path), os.path.dirname(_destination(change))}:
            while folder != "/":
                if self.kind(folder) not in ("folder", "missing"):
                    return False
                folder = os.path.dirname(folder)
        kind = self.kind(change.path)
        match change:
            case Write(path, before):
                return kind in ("file", "missing") and self.read(path) == before
            case Move(_, target):
                return kind != "missing" and self.kind(target) == "missing"
            case Remove(path):
                return not self.names(path) if kind == "folder" else kind != "file"

    def _open(self, path: str) -> BinaryIO:
        place = self._locate(path)
        return io.BytesIO(place) if isinstance(place, bytes) else super()._open(place)

    def _locate(self, path: str) -> bytes | str:
        """The staged content of a path, "missing", "folder", or else the place on disk that stands for it."""
        place = path
        for change in reversed(self.changes):
            made = _destination(change)
            if isinstance(change, Move) and is_within(place, made):
                place = change.path + place[len(made) :]
            elif isinstance(change, Write) and change.path == place and change.after is not None:
                return change.after
            elif is_within(place, change.path):
                return "missing"
            elif is_within(made, place):
                return "folder"
        # The gate saw only `path`, so nothing is reached through a moved link.
        folder = os.path.dirname(place)
        if place != path and (os.path.realpath(folder) != folder or self._is_barred(place)):
            return "missing"
        return place

    def _files_below(self, path: str) -> Iterator[str]:
        kind = self.kind(path)
        if kind == "file":
            yield path
        elif kind == "folder" and os.path.basename(path) != ".git":
            for name in self.names(path):
                yield from self._files_below(os.path.join(path, name))


def _destination(change: Change) -> str:
    return change.target if isinstance(change, Move) else change.path


def _depends_on(change: Change, path: str) -> bool:
    if isinstance(change, Write) and change.like == path:
        return True
    return any(is_within(path, end) or is_within(end, path) for end in (change.path, _destination(change)))
