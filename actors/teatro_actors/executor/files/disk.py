"""Applies changes to the disk: all of them or, after a failure or a kill, none."""

import errno
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress

from teatro_actors.executor.files.rollback import (
    Commit,
    MakeFolder,
    MakeTemporary,
    Rename,
    RollbackLog,
    SetContent,
    overwrite,
    write_temporary,
)
from teatro_actors.executor.files.store import Change, Move, Remove, Write
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import replacing
from teatro_core.util.project import is_within


def apply(changes: Sequence[Change], workspace: Workspace) -> None:
    log = RollbackLog(workspace.home)
    transaction = _Transaction(log, workspace, is_single=len(changes) == 1)
    try:
        for change in changes:
            transaction.make(change)
        if transaction.set_aside:
            log.add(Commit([os.fsencode(path) for path in transaction.set_aside]))
        else:
            log.close()
    finally:
        log.settle()


class _Transaction:
    """A change that `is_single` stands as soon as its one rename is made, so no content is logged for it."""

    def __init__(self, log: RollbackLog, workspace: Workspace, is_single: bool) -> None:
        self._log, self._is_single = log, is_single
        # The umask is the client's. The executor's own keeps everything private.
        self._project, self._umask = workspace.options.project, workspace.options.umask
        self.set_aside: list[str] = []

    def make(self, change: Change) -> None:
        match change:
            case Move(path, target):
                self._make_folders(os.path.dirname(target))
                self._move(path, target)
            case Write(path, after=None) if self._is_single:
                os.unlink(path)
            case Remove(path) | Write(path, after=None):
                if os.path.isdir(path) and not os.path.islink(path):
                    self._require_emptied(path)
                self._put_aside(path)
            case Write(path, None, bytes(after)):
                self._make_folders(os.path.dirname(path))
                self._swap_in(path, None, after, change.like)
            case Write(path, bytes(before), bytes(after)):
                self._replace(path, before, after)

    def _make_folders(self, folder: str) -> None:
        if os.path.isdir(folder):
            return
        if is_within(self._project, folder):
            raise ToolError(f"The project's folder, {self._project}, was renamed or deleted. Nothing was changed.")
        self._make_folders(os.path.dirname(folder))
        self._log.add(MakeFolder(os.fsencode(folder)))
        with suppress(FileExistsError):
            os.mkdir(folder)
            os.chmod(folder, os.stat(folder).st_mode & stat.S_ISGID | 0o777 & ~self._umask)

    def _move(self, path: str, target: str) -> None:
        try:
            self._rename(path, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy = self._temporary(target)
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.copytree(path, copy, symlinks=True)
            else:
                shutil.copy2(path, copy, follow_symlinks=False)
            self._rename(copy, target)
            self.set_aside += [target + each[len(path) :] for each in self.set_aside if is_within(each, path)]
            self._put_aside(path)

    def _rename(self, path: str, target: str) -> None:
        self._log.add(Rename(os.fsencode(path), os.fsencode(target)))
        os.rename(path, target)
        if os.path.isdir(target):
            self.set_aside = [target + each[len(path) :] if is_within(each, path) else each for each in self.set_aside]

    def _require_emptied(self, folder: str) -> None:
        if {os.path.join(folder, name) for name in os.listdir(folder)} - set(self.set_aside):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), folder)

    def _put_aside(self, path: str) -> None:
        """Renames a path until the end, so that a rollback can restore it with its inode and metadata."""
        aside = _temporary_name(path)
        self._rename(path, aside)
        self.set_aside.append(aside)

    def _replace(self, path: str, before: bytes, after: bytes) -> None:
        if not os.access(path, os.W_OK):  # A rename would get round the file's own permissions.
            raise PermissionError(errno.EACCES, "The file is read-only", path)
        if os.stat(path).st_nlink == 1:
            try:
                return self._swap_in(path, before, after, path)
            except OSError as error:
                # A locked folder, an owner that cannot be carried over, or a file that is a mount point.
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY):
                    raise
        self._log.add(SetContent(os.fsencode(path), before, after, temporary=None))
        return overwrite(path, after)

    def _swap_in(self, path: str, before: bytes | None, after: bytes, like: str) -> None:
        temporary = self._temporary(path)
        if not self._is_single:
            self._log.add(SetContent(os.fsencode(path), before, after, os.fsencode(temporary)))
        with replacing(path, temporary):
            write_temporary(temporary, after, like, self._umask)

    def _temporary(self, beside: str) -> str:
        name = _temporary_name(beside)
        self._log.add(MakeTemporary(os.fsencode(name)))
        return name


def _temporary_name(beside: str) -> str:
    return os.path.join(os.path.dirname(beside), f".teatro-{os.urandom(6).hex()}")
