"""Leads a copy's tracked links into the copy again, after a command's git has checked them out as committed."""

import hashlib
import os
import time
from contextlib import suppress

from teatro_actors.executor.copies import links
from teatro_actors.executor.copies.batch import LINK, STATUS, packed
from teatro_actors.executor.copies.repository import hashes_of
from teatro_actors.executor.sandbox.controls import pointer_target
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_lib.git.program import Git

_INODE_AND_MODE = slice(20, 28)  # These are their bytes in the status of an index's row.


class TrackedLinks:
    """Session state. A checkout writes the index, so the links are looked at only once that has changed."""

    def __init__(self) -> None:
        self._copy = self._index = ""
        self._stamp: object = None

    def may_have_changed(self, copy: str) -> bool:
        if copy != self._copy:
            self._copy, self._index = copy, os.path.join(pointer_target(copy + "/.git") or copy, "index")
        with suppress(OSError):
            status, earlier = os.stat(self._index), self._stamp
            self._stamp = (self._index, status.st_ino, status.st_ctime_ns)
            return self._stamp != earlier
        return False

    def lead_into_copy(self, workspace: Workspace) -> list[str]:
        """Returns the links that led into the project."""
        copy, changed = self._copy, list[str]()
        with suppress(OSError, TeatroError):  # A command may have broken the repository, or its git has the lock.
            if not links.may_be_in_index(self._index):
                return []
            git, rows = Git(copy, workspace.variables), []
            hashes = hashes_of(git)
            for name, digest in links.in_index(git).items():
                if not os.path.islink(path := f"{copy}/{name}") or ".." in name.split("/"):
                    continue
                old, target = packed(os.lstat(path), LINK), os.readlink(os.fsencode(path))
                if links.lead_into_copy([name], workspace.options.owner, copy):
                    changed.append(name)
                    if hashlib.new(hashes, b"blob %d\0%b" % (len(target), target)).hexdigest() == digest:
                        rows.append((path, old, bytes.fromhex(digest)))
            if rows:
                _take_as_unchanged(self._index, hashes, rows)
        return changed


def _take_as_unchanged(index: str, hashes: str, rows: list[tuple[str, bytes, bytes]]) -> None:
    """Gives each link's row its present status, or git would commit the copy's path and refuse the next checkout.

    Each of `rows` has a link's path, its earlier status and its digest. All formats of the index begin a row so.
    """
    with open(index + ".lock", "xb") as lock:
        try:
            with open(index, "rb") as file:
                before = file.read()[: -hashlib.new(hashes).digest_size]
            data = bytearray(before)  # Rows are sought in `before`, since a new link may get another's old inode.
            earlier = time.time() - 10  # Git distrusts a status that is as new as the index.
            for path, old, digest in rows:
                os.utime(path, (earlier, earlier), follow_symlinks=False)
                at = 0
                while (at := before.find(digest, at + 1)) > 0:
                    if before[at - STATUS.size : at][_INODE_AND_MODE] == old[_INODE_AND_MODE]:
                        data[at - STATUS.size : at] = packed(os.lstat(path), LINK)
            lock.write(data + hashlib.new(hashes, data).digest())
            lock.flush()
            os.replace(lock.name, index)
        except BaseException:
            os.unlink(lock.name)
            raise
