"""A commit's files, and the index that tells git which of their copies are unchanged."""

import hashlib
import os
import re
import struct
import time
from pathlib import Path

from teatro_actors.executor.copies.batch import LINK, STATUS, named, packed
from teatro_actors.executor.copies.repository import SUBMODULE, hashes_of
from teatro_core.util.files import replacing
from teatro_lib.git.program import Git


class Index:
    """`listing` has the files of `commit`, if there is one. The copier fills in the `rows` that stand for them."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git, self.hashes, self.listing, self.rows = git, hashes_of(git), b"", b""
        self._path = git.value("rev-parse", "--path-format=absolute", "--git-path", "index")
        if commit:  # The names pass through git's index, which refuses those such as `..`.
            git.run("read-tree", "--no-sparse-checkout", commit)
            self.listing = git.run("ls-files", "-z", "--stage")
        self.names: list[str] = re.findall("\t([^\0]*)", os.fsdecode(self.listing))
        self.links, self.submodules = self._with_mode(LINK), self._with_mode(SUBMODULE)

    def write(self, path: str = "") -> None:
        """Writes it in git's format 2, as the repository's own unless `path` names another."""
        path, data = path or self._path, struct.pack(">4sII", b"DIRC", 2, len(self.names)) + self.rows
        with replacing(path, path + ".new"):
            Path(path + ".new").write_bytes(data + hashlib.new(self.hashes, data).digest())

    def take_as_unchanged(self, links: list[str]) -> None:
        """Gives these links' rows their present status. Git then reads none of them until it is changed again."""
        if not links:
            return
        rows, at = bytearray(self.rows), 0
        earlier = time.time() - 10  # Git distrusts a status that is as new as the index.
        for name in sorted(links, key=os.fsencode):
            path = f"{self._git.root}/{name}"
            os.utime(path, (earlier, earlier), follow_symlinks=False)
            digest = bytes.fromhex(self.links[name])
            at = rows.index(digest + named(os.fsencode(name)) + b"\0", at)
            rows[at - STATUS.size : at] = packed(os.lstat(path), LINK)
        self.rows = bytes(rows)

    def _with_mode(self, mode: int) -> dict[str, str]:
        """Returns the digest of each file of this kind."""
        start, listing = b"\0%o " % mode, b"\0" + self.listing
        found = re.findall(start + rb"(\w+) 0\t([^\0]*)", listing) if start in listing else []
        return {os.fsdecode(name): digest.decode() for digest, name in found}
