"""Stores spending by day, project, session and model. The kernel writes it; `cost`, `stats` and limits read it."""

import os
import sqlite3
import time
from typing import Literal

from msgspec.structs import replace

from teatro_core.messages.base import Record
from teatro_core.messages.model import Usage
from teatro_core.runtime.home import Home
from teatro_core.util.database import open_database

FILE_NAME = "usage.db"
MIGRATIONS = (
    """
    CREATE TABLE usage (
        day TEXT, project TEXT, session TEXT, model TEXT, requests INTEGER, calls INTEGER, prompt INTEGER,
        completion INTEGER, cached INTEGER, cost REAL, unpriced INTEGER, PRIMARY KEY (day, project, session, model))
        WITHOUT ROWID
    """,
)
_COUNTS = ("requests", "calls", "prompt", "completion", "cached", "cost", "unpriced")
_ADD = f"""INSERT INTO usage VALUES (?, ?, ?, ?, 1, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (day, project, session, model)
    DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in _COUNTS)}"""

Grouping = Literal["day", "project", "session", "model"]


class Spending(Record, frozen=True):
    """Sums a group of requests. `cost_usd` leaves out the `unpriced_requests`, and is null if all are unpriced."""

    name: str
    requests: int = 0
    tool_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None
    unpriced_requests: int = 0
    sessions: int = 0


def day_of(seconds: float) -> str:
    """Returns the local date of a time."""
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


class UsageLedger:
    def __init__(self, home: Home) -> None:
        self._path = home.file(FILE_NAME)
        self._database: sqlite3.Connection | None = None

    def add(self, project: str, session: str, model: str, usage: Usage, calls: int) -> None:
        counts = (calls, usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens)
        cost = (usage.cost_usd or 0, usage.cost_usd is None)
        self._open().execute(_ADD, (day_of(time.time()), project, session, model, *counts, *cost))

    def move(self, source: str, project: str) -> None:
        """Moves usage to a project's new path. A row that would collide stays, and still counts towards its day."""
        self._open().execute("UPDATE OR IGNORE usage SET project = ? WHERE project = ?", (project, source))

    def today(self) -> Usage:
        spent = self.total(since=day_of(time.time()))
        return Usage(
            prompt_tokens=spent.prompt_tokens,
            completion_tokens=spent.completion_tokens,
            cached_tokens=spent.cached_tokens,
            cache_write_tokens=0,
            cost_usd=spent.cost_usd,
        )

    def total(self, since: str = "", project: str | None = None, session: str | None = None) -> Spending:
        return next(iter(self.grouped(None, since, project, session)), Spending(""))

    def grouped(
        self, by: Grouping | None, since: str = "", project: str | None = None, session: str | None = None
    ) -> list[Spending]:
        if self._database is None and not os.path.exists(self._path):
            return []
        sums = ", ".join(f"sum({name})" for name in _COUNTS)
        select = f"""SELECT {by or "''"} AS name, {sums}, count(DISTINCT project || '#' || session) FROM usage
            WHERE day >= ? AND project = coalesce(?, project) AND session = coalesce(?, session)
            GROUP BY name ORDER BY length(name) * {int(by == "session")}, name"""
        rows = (Spending(*row) for row in self._open().execute(select, (since, project, session)))
        return [row if row.unpriced_requests < row.requests else replace(row, cost_usd=None) for row in rows]

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _open(self) -> sqlite3.Connection:
        self._database = self._database or open_database(self._path, MIGRATIONS)
        return self._database
