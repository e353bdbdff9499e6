"""Changes to hooks, scripts and git's config that a command may have made. They stay out of the project until trust."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import settings_lock, write_text
from teatro_lib.git import git_config
from teatro_lib.git.files import LINK, PLAIN, File, put_path
from teatro_lib.git.git_config import Entry

INERT = ".sample"  # git runs no hook of such a name


class Held(Struct):
    """The entries that were `added` to a config and `removed` from it, or else a whole `file`, None if it was deleted.

    A file that is too large to keep here was renamed to `aside`. `replaces` is the content that stands meanwhile.
    """

    path: str
    file: File | None = None
    added: list[Entry] = []
    removed: list[Entry] = []
    aside: str = ""
    replaces: bytes | None = None

    def applied_to(self, present: File | None) -> File | None:
        if not self.added and not self.removed:
            return self.file
        present = present or File(PLAIN, b"")
        text = git_config.edit(os.fsdecode(present.content), remove=self.removed + self.added, add=self.added)
        return File(present.mode, os.fsencode(text))

    def name(self, project: str) -> str:
        """Names the change without its value, which may be a secret."""
        keys = dict.fromkeys(f"{each.section}.{each.key or '...'}" for each in self.added + self.removed)
        name = self.path.removeprefix(project + "/")
        return printable(f"{name} ({', '.join(keys)})" if keys else name)

    def details(self) -> list[str]:
        lines = [f"- {entry.header} {entry.line}" for entry in self.removed]
        lines += [f"+ {entry.header} {entry.line}" for entry in self.added]
        if self.aside:
            lines = [f"kept as {self.aside}"]
        elif self.file and self.file.mode == LINK:
            lines = [f"a link to {os.fsdecode(self.file.content)}"]
        elif self.file:
            text = self.file.content.decode(errors="replace").expandtabs().splitlines()
            lines = [f"| {line}" for line in text] or ["an empty file"]
        return [printable(line) for line in lines or ["deleted"]]


class Record(Struct):
    """`accepted` is what the latest trust put into effect, so that a running session does not hold it again.

    `doubted` are digests of the hooks that entered history during a session. `tips` are the commits from before the
    sessions for which that is still to be worked out.
    """

    waiting: list[Held] = []
    accepted: list[Held] = []
    accepted_at: int = 0
    doubted: set[str] = set()
    tips: bytes | None = None

    def hold(self, change: Held) -> None:
        self.waiting = [*(each for each in self.waiting if each != change), change]


def printable(text: str) -> str:
    """A command may have chosen the text, so control characters are escaped."""
    return text if text.isprintable() else ascii(text)


def record_file(home: Home, project: str) -> str:
    return os.path.join(home.project_store(project), "held.json")


def read_record(home: Home, project: str) -> Record:
    import json  # unlike msgspec, it keeps names and lines that are not UTF-8

    path = record_file(home, project)
    try:
        return msgspec.convert(json.loads(Path(path).read_bytes()), Record)
    except FileNotFoundError:
        return Record()
    except (OSError, ValueError, msgspec.ValidationError):
        raise UsageError(f"Cannot read {path}, which lists held git hooks and config. Move it away.") from None


def save_record(home: Home, project: str, record: Record) -> None:
    import json

    write_text(record_file(home, project), json.dumps(msgspec.to_builtins(record)), private=True)


@contextmanager
def edit_record(home: Home, project: str) -> Iterator[Record]:
    with settings_lock(home):
        record = read_record(home, project)
        before = msgspec.to_builtins(record)
        try:
            yield record
        finally:
            if msgspec.to_builtins(record) != before:
                save_record(home, project, record)


def accept(home: Home, project: str, changes: list[Held]) -> list[str]:
    """Takes the changes that the user was shown, since more may have been held meanwhile.

    Returns the new names of files that were in the way, because the user has written them since.
    """
    renamed = []
    with edit_record(home, project) as record:
        record.accepted = []
        for change in (each for each in changes if each in record.waiting):
            try:
                if _is_outdated(change, record.accepted):
                    renamed.append(f"{change.path}.replaced-{os.urandom(3).hex()}{INERT}")
                    os.rename(change.path, renamed[-1])
                _apply(change)
            except OSError as error:
                raise TeatroError(
                    f"Cannot write {change.name(project)}: {error.strerror}. It is still held. Repair the path, or "
                    "drop the change with `teatro trust --discard`."
                ) from None
            record.waiting.remove(change)
            record.accepted.append(change)
            record.accepted_at = time.time_ns()
    return renamed


def discard(home: Home, project: str) -> list[Held]:
    with edit_record(home, project) as record:
        dropped, record.waiting = record.waiting, []
    return dropped


def _is_outdated(change: Held, applied: list[Held]) -> bool:
    if change.added or change.removed or os.path.islink(change.path) or not os.path.isfile(change.path):
        return False
    expected = [change.replaces, *(each.file.content for each in (change, *applied) if each.file)]
    return Path(change.path).read_bytes() not in expected


def _apply(change: Held) -> None:
    if change.aside:
        os.replace(change.aside, change.path)
        return
    is_edit = bool(change.added or change.removed) and os.path.isfile(change.path)
    present = File(PLAIN, Path(change.path).read_bytes()) if is_edit else None
    put_path(change.path, change.applied_to(present))
