"""Shows the redactor a project's `.env` files and the files that a call names, so that it knows their secrets.

A command's output says nothing of where it came from, and may hold a value without the name that gives it away.
"""

import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Excerpt, Text
from teatro_core.util.files import is_settled, read_as_utf8
from teatro_lib.policy.paths import is_hidden
from teatro_lib.secrets.file_names import is_dotenv

MAX_FILES = 32  # in each folder, below the project, and named by one call
MAX_FILE_SIZE = 4_000_000
MAX_NAMED_FILE_BYTES = 128_000
MAX_TOTAL_BYTES = 8_000_000
MAX_DEPTH = 3
MAX_ENTRIES = 3_000  # looked at in the search below the project
SKIPPED_FOLDERS = ("node_modules", "vendor", "venv", "target", "dist", "build", "__pycache__")
TOO_LARGE = (
    f"{{}} is over {MAX_FILE_SIZE // 10**6} MB, so the secrets past that may not be masked. "
    "Move them to its start, or add them with `teatro vault add`."
)

_LINE_WITHOUT_ITS_NAME = rb"(?i)(?:value|default|string)\W{1,4}\S{8}|^\s*\S{8,}\s*$"


class DotenvFiles:
    def __init__(self, options: TaskOptions) -> None:
        self._options = options
        self._folders = dict.fromkeys((*options.roots, options.folder))
        self._listings: dict[str, tuple[int, list[str]]] = {}
        self._nested: list[str] | None = None
        self._sent: dict[str, tuple[int, int, int]] = {}
        self.warnings: list[str] = []

    def copy(self) -> "DotenvFiles":
        """Returns one for messages that may be lost. What it sends does not count as sent here."""
        other = DotenvFiles(self._options)
        other._nested, other._sent = self._nested, dict(self._sent)
        return other

    def at_start(self) -> Text:
        return self._changed(path for folder in self._folders for path in self._paths(folder))

    def changes(self, named: Iterable[str] = ()) -> Text:
        """Returns the files that are new or changed since the last call, as excerpts that show nothing."""
        files = islice(dict.fromkeys(named), MAX_FILES)
        return self.at_start() + self._changed((*self.nested(), *files), only_open=True)

    def nested(self) -> list[str]:
        """Searches below the project once, at the first call, so that no task waits for that to start."""
        if self._nested is None:
            self._nested = [path for root in self._options.roots for path in islice(_nested_files(root), MAX_FILES)]
        return self._nested

    def _changed(self, paths: Iterable[str], *, only_open: bool = False) -> Text:
        """`only_open` leaves out what the task may not read unasked."""
        excerpts, room = [], MAX_TOTAL_BYTES
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
                if self._sent.get(path) == stamp or not stat.S_ISREG(status.st_mode) or room <= 0:
                    continue
                self._sent[path] = stamp
                # By its real path, so that a link cannot pass off another file's secrets as the project's.
                real = os.path.realpath(path)
                if only_open and (not self._options.root_of(real) or is_hidden(real, self._options)):
                    continue
                data = read_as_utf8(path, MAX_FILE_SIZE if is_dotenv(path) else MAX_NAMED_FILE_BYTES)
                if data and (is_dotenv(path) or b"\0" not in data):  # A binary file has no names beside its values.
                    excerpts.append(Excerpt(data=data, end=0, source=real))
                    room -= len(data)
                if status.st_size > MAX_FILE_SIZE and is_dotenv(path):
                    self.warnings.append(TOO_LARGE.format(path))
        return tuple(excerpts)

    def _paths(self, folder: str) -> list[str]:
        try:
            changed = os.stat(folder).st_mtime_ns
            if folder in self._listings and self._listings[folder][0] == changed:
                return self._listings[folder][1]
            names = sorted(name for name in os.listdir(folder) if _is_candidate(name))
        except OSError:
            return []
        paths = [os.path.join(folder, name) for name in names[:MAX_FILES]]
        if is_settled(changed, time.time_ns()):
            self._listings[folder] = (changed, paths)
        return paths


def quoted_from(text: Text) -> Iterator[str]:
    """The files of which a search shows a lone line that may hold a value whose name stands in another."""
    lines = (part for part in text if part.source and part.end is None and part.data.count(b"\n") == 1)
    return (part.source for part in lines if re.search(_LINE_WITHOUT_ITS_NAME, part.data))


def _is_candidate(name: str) -> bool:
    return ".env" in name and (name.startswith(".env") or is_dotenv(name))


def _nested_files(project: str) -> Iterator[str]:
    """The `.env` files in the folders below a project, the nearest first."""
    pending, left = deque([(project, 0)]), MAX_ENTRIES
    while pending and left:
        folder, depth = pending.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, min(left, MAX_ENTRIES // 10)):
                left -= 1
                if entry.is_dir(follow_symlinks=False):
                    if depth < MAX_DEPTH and not entry.name.startswith(".") and entry.name not in SKIPPED_FOLDERS:
                        pending.append((entry.path, depth + 1))
                elif depth and ".env" in entry.name and is_dotenv(entry.name):
                    yield entry.path
