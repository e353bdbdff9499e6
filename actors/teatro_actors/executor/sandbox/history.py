"""Tells a file that git checked out from one that a command wrote, by whether the repository already had it."""

import contextlib
import io
import os
import re
from collections import defaultdict
from hashlib import blake2b
from typing import Literal

from teatro_actors.executor.sandbox.trees import MAX_BYTES
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import is_within
from teatro_lib.git.files import LINK, File
from teatro_lib.git.held import Record
from teatro_lib.git.program import Git

# A command can forge a remote's branch, so a `fetched` hook is held, and other such content is told.
Origin = Literal["known", "fetched", "unknown"]
MAX_COMMITS = 200
# A label that a shell could expand, or that could end a string, makes the line more than a marker.
CONFLICT_MARKER = re.compile(rb"=======|(<{7}|[|]{7}|>{7}) [^$`'\"\\]*")


class History:
    """Knows the commits that a repository had before any command ran, and the files that the user has had since."""

    def __init__(self, project: str, environment: dict[bytes, bytes]) -> None:
        """Raises `TeatroError` if the project has no repository that git can read."""
        self._variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
        self._git = Git(project, self._variables)
        self._tips = self._git.run("rev-list", "--no-walk", "--all", "--reflog")
        self._seen: dict[str, set[File]] = defaultdict(set)
        self._doubted: set[str] = set()

    def covers(self, path: str) -> bool:
        return is_tracked_place(path, self._git.root)

    def begin(self, record: Record, roots: list[str]) -> None:
        """A session that still runs, or that was killed, has left its commits to be looked at."""
        if record.tips is not None:
            self._doubt_since(record.tips, record, roots)
        record.tips, self._doubted = self._tips, set(record.doubted)

    def end(self, record: Record, roots: list[str]) -> None:
        """Keeps a hook that entered history during the session from counting as git's in later ones."""
        self._doubt_since(self._tips, record, roots)
        if record.tips == self._tips:
            record.tips = None

    def _doubt_since(self, tips: bytes, record: Record, roots: list[str]) -> None:
        with contextlib.suppress(TeatroError, ValueError):
            now = self._git.run("rev-list", "--no-walk", "--all", "--reflog")
            for root in roots if now != tips else []:
                record.doubted |= _digests(self._versions(root, now)) - _digests(self._versions(root, tips))
        record.doubted -= _digests(self._seen)

    def remember(self, files: dict[str, File]) -> None:
        for path, file in files.items():
            self._seen[path].add(file)

    def refresh_index(self, tree: str) -> None:
        """Records the times and inodes of the unchanged files in `tree`, which may hold only a part of the project."""
        with contextlib.suppress(TeatroError):
            git = Git(tree, self._variables, self._git.folder)
            git.attempt("update-index", "-q", "--ignore-submodules", "--ignore-missing", "--unmerged", "--refresh")

    def in_index(self, files: dict[str, File]) -> list[str]:
        """Returns the paths of those files that the index has in this very version, whatever their line endings."""
        if not files:
            return []
        try:
            entries = self._git.names("ls-files", "--stage", "-z", "--", *map(_literal, files))
            blobs = {f"{self._git.root}/" + entry.partition("\t")[2]: entry.split()[1].encode() for entry in entries}
            lines = {blob: content.splitlines() for blob, content in self._contents(set(blobs.values())).items()}
        except (TeatroError, ValueError):
            return []
        return [path for path in files if path in blobs and lines.get(blobs[path]) == files[path].content.splitlines()]

    def origins(self, root: str, before: dict[str, File], changes: dict[str, File | None]) -> dict[str, Origin]:
        """Returns where each change below `root` came from, by absolute path. In `changes`, None is a removal."""
        try:
            return self._origins(root, before, changes)
        except (TeatroError, ValueError):
            return dict.fromkeys(changes, "unknown")

    def _origins(self, root: str, before: dict[str, File], changes: dict[str, File | None]) -> dict[str, Origin]:
        known = self._versions(root, self._tips)
        for path, versions in known.items():
            versions -= {file for file in versions if _digest(path, file) in self._doubted}
        later = self._versions(root, self._tips + b"FETCH_HEAD\n", "--remotes")
        stashed = self._versions(root, b"refs/stash\n") if None in changes.values() else {}
        tracked = {f"{self._git.root}/{name}" for name in self._git.names("ls-files", "-z", "--", _literal(root))}
        origins: dict[str, Origin] = dict.fromkeys(changes, "unknown")
        for path, file in changes.items():
            if file is None:
                # Git takes a file out of the index with it, and has its content somewhere.
                if path not in tracked and (later[path] or before[path] in stashed.get(path, ())):
                    origins[path] = "known"
            elif _follows_from(file, known[path] | self._seen[path]):
                origins[path] = "known"
            elif _follows_from(file, known[path] | later[path] | self._seen[path]):
                origins[path] = "fetched"
        return origins

    def _versions(self, root: str, tips: bytes, *options: str) -> dict[str, set[File]]:
        """Returns each file's versions below `root`, from the latest commits that lead to `tips` and changed any."""
        listing = ("--raw", "-z", "-m", "--root", "--no-abbrev", "--no-renames", "--no-relative", "--format=")
        walk = ("--full-history", f"--max-count={MAX_COMMITS}", "--ignore-missing", *options, "--stdin")
        output = self._git.run("--no-replace-objects", "log", *listing, *walk, "--", _literal(root), feed=tips)
        fields = output.split(b"\0")
        blobs = set()
        for header, name in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old, new, _ = header.strip().removeprefix(b":").split()
            blobs |= {(name, mode, blob) for mode, blob in ((old_mode, old), (new_mode, new)) if blob.strip(b"0")}
        contents = self._contents({blob for _, _, blob in blobs})
        versions: dict[str, set[File]] = defaultdict(set)
        for name, mode, blob in blobs:
            if blob in contents:
                versions[f"{self._git.root}/{os.fsdecode(name)}"].add(File(int(mode, 8), contents[blob]))
        return versions

    def _contents(self, blobs: set[bytes]) -> dict[bytes, bytes]:
        if not blobs:
            return {}
        output = io.BytesIO(self._git.run("--no-replace-objects", "cat-file", "--batch", feed=b"\n".join(blobs)))
        contents = {}
        while header := output.readline().split():
            if header[-1] != b"missing":
                contents[header[0]] = output.read(int(header[2]) + 1)[:-1]
        return {blob: content for blob, content in contents.items() if len(content) <= MAX_BYTES}


def is_tracked_place(path: str, project: str) -> bool:
    """Returns whether git could check out a file there."""
    return is_within(path, project) and "/.git/" not in path.removeprefix(project) + "/"


def _digest(path: str, file: File) -> str:
    return blake2b(repr((path, file)).encode(), digest_size=16).hexdigest()


def _digests(versions: dict[str, set[File]]) -> set[str]:
    return {_digest(path, file) for path, files in versions.items() for file in files}


def _literal(path: str) -> str:
    return f":(literal){path}"


def _follows_from(file: File, versions: set[File]) -> bool:
    """Returns whether a file is one of `versions`, or could be a merge of them, whatever its line endings.

    A merge has every line that all versions share, and none that no version has.
    """
    if file in versions:
        return True
    texts = [version.content.splitlines() for version in versions if version.mode != LINK]
    if file.mode == LINK or all(version.mode != file.mode for version in versions):
        return False
    if file.content.splitlines() in texts:
        return True
    lines = {line for line in file.content.splitlines() if not CONFLICT_MARKER.fullmatch(line)}
    shared = {line for line in set(texts[0]).intersection(*texts) if not CONFLICT_MARKER.fullmatch(line)}
    return len(texts) > 1 and shared <= lines <= set[bytes]().union(*texts)
