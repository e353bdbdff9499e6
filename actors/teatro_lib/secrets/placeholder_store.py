"""Stores the map from labels to secrets, which keeps placeholders stable across restarts and sessions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from teatro_core.runtime.errors import TeatroError
from teatro_core.util.files import read_text, write_text

if TYPE_CHECKING:
    import sqlite3

_SCHEMA = """
CREATE TABLE IF NOT EXISTS state (salt BLOB NOT NULL, last_number INTEGER NOT NULL);
INSERT INTO state SELECT randomblob(32), 0 WHERE NOT EXISTS (SELECT * FROM state);
-- A label without a digest is reserved: some input held its placeholder as plain text.
CREATE TABLE IF NOT EXISTS labels (label TEXT PRIMARY KEY, digest BLOB UNIQUE, value BLOB, spreads INTEGER);
-- `path` is a file, or with `is_file` unset the project in whose prompt or output the secret first showed.
CREATE TABLE IF NOT EXISTS sightings (digest BLOB, is_file INTEGER, path BLOB, PRIMARY KEY (digest, is_file, path));
"""


class Entry(NamedTuple):
    """Holds a label's row. With no `digest` the label is plain text; with no `value` its secret is not on disk."""

    digest: bytes | None
    value: bytes | None


class PlaceholderStore:
    """Keeps the map in an owner-only SQLite file, which is created only when there is something to store."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._count_path = path and os.path.splitext(path)[0] + ".count"
        self._connection: sqlite3.Connection | None = None
        self._salt = b""
        self._last_number = self._kept_number = 0
        self._labels: dict[bytes, str] = {}
        self._sighted: set[tuple[bytes, bool, str]] = set()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits on exit, so that a placeholder is never shown before its label is on the disk."""
        import sqlite3

        try:
            yield
            if self._connection:
                self._save_count()
                self._connection.commit()
        except BaseException as error:
            if self._connection:
                self._connection.rollback()
            self._labels.clear()
            self._sighted.clear()
            if not isinstance(error, sqlite3.Error | OSError):
                raise
            raise TeatroError(
                f"Cannot use the map of secrets, {self._path}: {error}. Check the disk; if the file is damaged, "
                "run `teatro daemon stop --all` and remove it."
            ) from error

    def exists(self) -> bool:
        return self._connection is not None or (self._path is not None and os.path.exists(self._path))

    def everywhere_values(self, latest: int) -> list[bytes]:
        query = "SELECT value FROM labels WHERE spreads AND value NOTNULL ORDER BY rowid DESC LIMIT ?"
        return [value for (value,) in self._db().execute(query, (latest,))]

    def digest(self, value: bytes) -> bytes:
        import hashlib

        self._db()
        return hashlib.blake2b(value, key=self._salt, digest_size=16).digest()

    def entry(self, label: str) -> Entry | None:
        row = self._db().execute("SELECT digest, value FROM labels WHERE label = ?", (label,)).fetchone()
        return Entry(*row) if row else None

    def label_of(self, value: bytes) -> str | None:
        row = self._db().execute("SELECT label FROM labels WHERE digest = ?", (self.digest(value),)).fetchone()
        return row[0] if row else None

    def reserve(self, label: str) -> bool:
        """Keeps a label from ever standing for a secret. False if it already does."""
        if entry := self.entry(label):
            return entry.digest is None
        self._write("INSERT INTO labels (label) VALUES (?)", label)
        return True

    def label(self, value: bytes, *, store: bool, mask_everywhere: bool) -> str:
        if value not in self._labels:
            known = self.label_of(value)
            self._labels[value] = known or self._allocate(self.digest(value), value if store else None, mask_everywhere)
        return self._labels[value]

    def erase(self, value: bytes) -> None:
        """Takes a value off the disk, and keeps its label."""
        digest = self.digest(value)
        if self._db().execute("SELECT 1 FROM labels WHERE digest = ? AND value NOTNULL", (digest,)).fetchone():
            self._write("UPDATE labels SET value = NULL WHERE digest = ?", digest)

    def record_sighting(self, value: bytes, path: str, *, is_file: bool, again: bool = False) -> None:
        """Records a file that holds a value, or a project that showed it: only the first one, without `again`."""
        if (value, is_file, path) not in self._sighted:
            self._sighted.add((value, is_file, path))
            if is_file or again or not self.sightings(value):
                row = (self.digest(value), is_file, os.fsencode(path))
                self._write("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?)", *row)

    def sightings(self, value: bytes) -> list[tuple[bool, str]]:
        rows = self._db().execute("SELECT is_file, path FROM sightings WHERE digest = ?", (self.digest(value),))
        return [(bool(is_file), os.fsdecode(path)) for is_file, path in rows]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _allocate(self, digest: bytes, value: bytes | None, mask_everywhere: bool) -> str:
        while True:
            self._write("UPDATE state SET last_number = max(last_number, ?) + 1", self._kept_number)
            (self._last_number,) = self._db().execute("SELECT last_number FROM state").fetchone()
            if not self.entry(label := f"secret-{self._last_number}"):
                self._write("INSERT INTO labels VALUES (?, ?, ?, ?)", label, digest, value, mask_everywhere)
                return label

    def _save_count(self) -> None:
        """Saves the last number in a file of its own, so that no number is reused even if the map is deleted."""
        if self._count_path and self._last_number > self._kept_number:
            write_text(self._count_path, f"{self._last_number}\n", private=True)
            self._kept_number = self._last_number

    def _read_count(self) -> int:
        text = (read_text(self._count_path) or "0").strip() if self._count_path else "0"
        if not (text.isascii() and text.isdigit() and len(text) < 16):
            raise TeatroError(f"{self._count_path} must hold the number of the last placeholder. Repair or remove it.")
        return int(text)

    def _write(self, statement: str, *parameters: object) -> None:
        self._db().execute(statement, parameters)

    def _db(self) -> "sqlite3.Connection":
        if self._connection is None:
            from teatro_core.util.database import open_database

            self._kept_number = self._read_count()
            if self._path:
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
                os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
            connection = open_database(self._path or ":memory:", [_SCHEMA], wal=False)
            connection.isolation_level = "IMMEDIATE"  # The first write begins a transaction.
            connection.execute("PRAGMA secure_delete = ON")
            self._salt, self._last_number = connection.execute("SELECT salt, last_number FROM state").fetchone()
            self._connection = connection
        return self._connection
