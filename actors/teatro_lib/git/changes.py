"""What is not committed yet, as lists of files and as patches."""

import os
import stat
from collections.abc import Callable, Sequence
from typing import NamedTuple

from teatro_lib.git.program import Git

MAX_NEW_FILE_SIZE = 16_000_000
# To tell whether a submodule is dirty, git would run in it, under settings that nobody has looked at.
SHALLOW = "--ignore-submodules=dirty"
PATCH = ("--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", SHALLOW)


class Entry(NamedTuple):
    """`staged` and `unstaged` are the two letters of `git status --short`."""

    staged: str
    unstaged: str
    path: str


def status(git: Git, *options: str) -> list[Entry]:
    rows = git.names("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", SHALLOW, *options)
    return [Entry(row[0], row[1], row[3:]) for row in rows]


def literal(paths: Sequence[str], magic: str = "literal") -> list[str]:
    return [f":({magic}){path}" for path in paths]


class Patches:
    """`is_secret` is asked about real paths, and `left_out` gathers those that it named. `paths` narrow every patch."""

    def __init__(self, git: Git, is_secret: Callable[[str], bool], paths: Sequence[str] = ()) -> None:
        self._git, self._is_secret, self._paths = git, is_secret, literal(paths)
        self.left_out: set[str] = set()

    def head(self) -> str:
        """The latest commit, or before the first one the empty tree."""
        return self._git.commit() or self._git.run("hash-object", "-t", "tree", os.devnull).decode().strip()

    def staged(self, base: str) -> bytes:
        return self._tracked("diff-index", "--cached", base)

    def unstaged(self) -> bytes:
        return self._tracked("diff-files")

    def since(self, base: str) -> bytes:
        """From a commit to the tracked files as they are on disk."""
        return self._tracked("diff-index", base)

    def untracked(self) -> bytes:
        names = self._git.names("ls-files", "-z", "--others", "--exclude-standard", "--", *self._paths)
        secret = self._secret(names)
        return b"".join(_new_file(self._git.root, name) for name in names if name not in secret)

    def _tracked(self, *command: str) -> bytes:
        """Plumbing commands, because `git diff` rewrites the index even with optional locks off."""
        names = self._git.names(*command, "-z", "--name-only", "--no-renames", SHALLOW, "--", *self._paths)
        excluded = literal(sorted(self._secret(names)), "exclude,literal")
        return self._git.run(*command, *PATCH, "--", *self._paths, *excluded) if names else b""

    def _secret(self, names: list[str]) -> set[str]:
        found = {name for name in names if self._is_secret(os.path.join(self._git.root, name))}
        self.left_out |= found
        return found


def _new_file(root: str, name: str) -> bytes:
    old, new = _quoted("a/" + name), _quoted("b/" + name)
    mode, content = _content(os.path.join(root, name))
    header = b"diff --git %s %s\nnew file mode %o\n" % (old, new, mode)
    if content is None or b"\0" in content[:8000]:  # git's own test
        return header + b"Binary files /dev/null and %s differ\n" % new
    if not content:
        return header
    lines = content.removesuffix(b"\n").split(b"\n")
    hunk = b"--- /dev/null\n+++ %s\n@@ -0,0 +1,%d @@\n+%s\n" % (new, len(lines), b"\n+".join(lines))
    return header + hunk + (b"" if content.endswith(b"\n") else b"\\ No newline at end of file\n")


def _content(path: str) -> tuple[int, bytes | None]:
    """Git's mode, and the bytes unless they cannot be shown. A link is never followed."""
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return 0o120000, os.fsencode(os.readlink(path))
        if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_NEW_FILE_SIZE:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return 0o100755 if found.st_mode & stat.S_IXUSR else 0o100644, file.read()
    except OSError:
        pass
    return 0o100644, None


def _quoted(name: str) -> bytes:
    """As git writes a name in a patch."""
    raw = os.fsencode(name)
    escaped = b"".join(b"\\%03o" % byte if byte < 32 or byte in b'"\\\x7f' else bytes([byte]) for byte in raw)
    return raw if escaped == raw else b'"%s"' % escaped
