"""Applies a worker's changes to the project. The worker is not trusted, so each path is checked here."""

import hashlib
import os
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from teatro_actors.executor.copies.links import portable_target
from teatro_actors.executor.files.changes import apply_to_disk, locked
from teatro_actors.executor.files.paths import is_left_out, printable
from teatro_actors.executor.git.ignored import listed, written_files
from teatro_actors.executor.git.merging import EXECUTABLE, LINK, ConflictError, Merger, Version
from teatro_actors.executor.kept import mark_named
from teatro_actors.executor.remote.masking import is_damaged, unmasked
from teatro_actors.executor.remote.objects import Objects, create_store
from teatro_actors.executor.remote.snapshot import withhold_ignored
from teatro_actors.executor.sandbox.controls import find_controls
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.messages.workers import MAX_PATCH_SIZE, FileVersion, Merge
from teatro_core.util.project import is_within
from teatro_lib.git.program import Finished
from teatro_lib.policy.paths import is_control_file, is_writable


class Outcome(NamedTuple):
    held: tuple[bytes, ...]
    trouble: str


class Patch:
    """Applies one set of a worker's changes. `paths` are the real paths that it may write."""

    def __init__(self, request: Merge, workspace: Workspace) -> None:
        self._workspace, self._project = workspace, workspace.options.project
        self._origin, self._store = request.origin, workspace.home.project_store(request.origin)
        self._writable = None if request.writable is None else set(request.writable)
        changes = unmasked(request.changes, workspace, request.origin)
        removals_first = sorted(changes, key=lambda change: (change.after is not None, change.path))
        self._changes = {os.fsdecode(change.path): change for change in removals_first}
        controls = find_controls(self._project, workspace.options.folder, user_home(workspace.environment))
        self._barred = [_as_opened(path) for path in (*controls.paths, *workspace.options.sandbox.hidden)]
        self._files = {_as_opened(name) for name, change in self._changes.items() if change.after}
        allowed = {name: change for name, change in self._changes.items() if self._allows(name, change.after)}
        self._refused = [name for name in self._changes if name not in allowed]
        is_masked = not workspace.options.features.send_secrets
        self._damaged = [name for name, change in allowed.items() if is_masked and is_damaged(change)]
        self._allowed = {name: change for name, change in allowed.items() if name not in self._damaged}
        self.paths = tuple(os.path.join(self._project, name) for name in self._allowed)

    def apply(self) -> Outcome:
        """Each file is merged with the project as it is now, or else left alone and kept."""
        os.makedirs(self._store, 0o700, exist_ok=True)
        if ruled := {os.path.dirname(name) for name in self._allowed if _as_opened(name).endswith(".gitignore")}:
            withhold_ignored(self._workspace, self._origin, ruled)
        with tempfile.TemporaryDirectory(dir=self._store) as scratch, locked(self.paths):
            merger, conflicts = self._merge(scratch)
            failure = ""
            try:
                apply_to_disk(merger.changes, self._workspace)
                self._note_written(merger.merged)
            except OSError as error:
                failure = (
                    f"The worker's changes could not be written: {error.strerror}: {printable(str(error.filename))}."
                )
        held = list(self._changes) if failure else conflicts + self._refused + self._damaged
        kept = os.path.join(self._store, "kept", self._workspace.task)
        self._keep(held, kept)
        troubles = [failure] if failure else []
        if conflicts:
            troubles.append(
                f"The worker's changes conflict with those made here, and were left out: {listed(conflicts)}."
            )
        if self._refused:
            troubles.append(f"A worker may not change these paths: {listed(self._refused)}.")
        if self._damaged:
            troubles.append(
                "These hold a secret's stand-in that was changed or packed into a binary file, so the value cannot be "
                f"put back, and they were left out: {listed(self._damaged)}."
            )
        if os.path.isdir(kept) and held:
            mark_named(kept)
            troubles.append(f"For {KEPT_DAYS} days, its versions are kept in {kept}.")
        return Outcome(tuple(map(os.fsencode, held)), " ".join(troubles))

    def _merge(self, scratch: str) -> tuple[Merger, list[str]]:
        def git(*arguments: str) -> Finished:  # only a file that changed on both sides needs it
            create_store(scratch + "/git")
            return Objects(scratch + "/git", scratch, "", self._workspace.variables).attempt(*arguments)

        merger, conflicts = Merger(self._workspace, git, scratch), []
        merger.largest = MAX_PATCH_SIZE
        for number, (name, change) in enumerate(self._allowed.items()):
            copy = f"{scratch}/{number}"
            try:
                if change.after:
                    self._write(copy, change.after)
                merger.add(name, self._as_at_home(name, _version(change.before)), _version(change.after), copy)
            except (ConflictError, ToolError, OSError):
                conflicts.append(name)
        return merger, conflicts

    def _as_at_home(self, name: str, sent: Version | None) -> Version | None:
        """A snapshot has a link into the project by a relative path."""
        if sent and sent.mode == LINK and os.path.islink(path := os.path.join(self._project, name)):
            target = os.readlink(path)
            if os.fsencode(portable_target(target, name, self._project)) == sent.content:
                return Version(LINK, os.fsencode(target))
        return sent

    def _note_written(self, names: list[str]) -> None:
        """A file that git ignores goes out with later snapshots, as long as it is what a worker wrote."""
        with written_files(self._workspace.home, self._project) as written:
            for name in names:
                if after := self._changes[name].after:
                    written[os.fsencode(name)] = hashlib.sha256(after.content).digest()

    def _write(self, path: str, version: FileVersion) -> None:
        """Makes the file from which a new one takes its mode, or the link that is moved into place."""
        if version.mode == LINK:
            os.symlink(version.content, path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL))
            os.chmod(path, (0o777 if version.mode == EXECUTABLE else 0o666) & ~self._workspace.options.umask)

    def _allows(self, name: str, after: FileVersion | None) -> bool:
        path = os.path.join(self._project, name)
        if not _is_plain(name) or not self._is_open(path) or not is_writable(path, self._workspace.options):
            return False
        if self._writable is not None and self._writable.isdisjoint((name, *_folders_of(name))):
            return False  # No call could have changed it.
        if after and any(_as_opened(folder) in self._files for folder in _folders_of(name)):
            return False  # it would be written through a link that comes with it
        if not after or after.mode != LINK:
            return True
        # `..` only at the start, where no other link can change what it means.
        target = os.fsdecode(after.content)
        rest = [part for part in target.split("/") if part not in ("", ".")]
        if "\0" in target or target.startswith("/") or ".." in rest[rest.count("..") :]:
            return False
        whole = os.path.join(os.path.dirname(path), target)
        return self._is_open(os.path.normpath(whole)) and self._is_open(os.path.realpath(whole))

    def _is_open(self, path: str) -> bool:
        """Returns whether a path is in the project, and neither hidden nor one that decides what runs later."""
        opened = _as_opened(path)
        if not is_within(path, self._project) or is_left_out(path, self._workspace):
            return False
        if is_control_file(self._project + _as_opened(path[len(self._project) :]), self._workspace.options):
            return False
        return not any(is_within(opened, barred) for barred in self._barred)

    def _keep(self, names: list[str], folder: str) -> None:
        """Saves rejected changes as plain files, so that nothing there can run or lead elsewhere."""
        for name in names:
            if (after := self._changes[name].after) and _is_plain(name):
                with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                    os.makedirs(os.path.dirname(path := os.path.join(folder, name)), 0o700, exist_ok=True)
                    with open(path, "wb") as file:
                        file.write(after.content)


def _is_plain(name: str) -> bool:
    """Returns whether a name stays below its folder, and out of any repository."""
    return "\0" not in name and {"", ".", "..", ".git"}.isdisjoint(_as_opened(name).split("/"))


def _as_opened(path: str) -> str:
    """Some file systems ignore letter case, invisible characters and how an accent is spelled."""
    visible = "".join(letter for letter in path if unicodedata.category(letter) != "Cf")
    return unicodedata.normalize("NFC", visible).casefold()


def _folders_of(name: str) -> Iterator[str]:
    while name := os.path.dirname(name):
        yield name


def _version(version: FileVersion | None) -> Version | None:
    return Version(version.mode, version.content) if version else None
