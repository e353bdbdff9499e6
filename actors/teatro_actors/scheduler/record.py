"""Stores a project's scheduled runs in SQLite. Only the scheduler opens the file."""

import hashlib
import math
import os
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from teatro_actors.scheduler.firing import MAX_COUNTED, Firing, fire
from teatro_core.messages.schedules import ReportRun, Run, Timetable
from teatro_core.runtime.errors import NotFoundError
from teatro_core.util.database import open_database, purge_deleted, transaction
from teatro_lib.cron import format_time, next_time

FILE_NAME = "schedules.db"
MIGRATIONS = (
    """
    CREATE TABLE marks (schedule TEXT PRIMARY KEY, cron TEXT NOT NULL, zone TEXT NOT NULL, through REAL NOT NULL);
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, task TEXT NOT NULL UNIQUE, schedule TEXT NOT NULL, cause TEXT NOT NULL,
        due REAL NOT NULL, status TEXT NOT NULL, ended REAL, result TEXT NOT NULL, note TEXT NOT NULL);
    CREATE INDEX runs_of_schedule ON runs (schedule, number)
    """,
)
KEPT_RUNS = 100
MAX_RESULT_LENGTH = 8_000
_IS_OPEN = "status IN ('due', 'running')"
_WAS_FIRED = "cause != 'manual' AND status != 'missed'"
_LAST_RESULT = "(SELECT max(number) FROM runs WHERE schedule = :schedule AND result != '')"


class FireRecord:
    """Keeps the runs in the `store` folder, or in memory if there is none."""

    def __init__(self, project: str, store: str | None) -> None:
        self._project = project
        self._db = open_database(os.path.join(store, FILE_NAME) if store else ":memory:", MIGRATIONS)

    def close(self) -> None:
        self._db.close()

    def advance(self, timetables: Sequence[Timetable], now: float) -> float:
        """Record all that has come due, and return when more will.

        A schedule that is left out is forgotten, so the times while it was off do not count as missed.
        """
        upcoming = math.inf
        with transaction(self._db):
            marks = {row[:3]: row[3] for row in self._db.execute("SELECT * FROM marks")}
            self._db.execute("DELETE FROM marks")
            for timetable in timetables:
                key = (timetable.name, timetable.cron, timetable.zone)
                latest = f"SELECT coalesce(max(due), 0) FROM runs WHERE schedule = ? AND {_WAS_FIRED} AND due <= ?"
                (last_recorded,) = self._db.execute(latest, (timetable.name, now)).fetchone()
                firing = fire(timetable, marks.get(key), last_recorded, now)
                self._record_firing(timetable, firing)
                self._db.execute("INSERT INTO marks VALUES (?, ?, ?, ?)", (*key, firing.through))
                upcoming = min(upcoming, next_time(timetable.cron, timetable.zone, firing.through) or math.inf)
        return upcoming

    def add(self, run: Run) -> None:
        """Records a run unless it is known already. One that would overlap another is marked as skipped."""
        named = {"schedule": run.schedule}
        with transaction(self._db):
            if run.status == "due" and self._runs(f"schedule = :schedule AND {_IS_OPEN}", **named):
                run = replace(run, status="skipped", note="The run before it had not ended.")
            self._db.execute("INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(run))
            old = f"SELECT number FROM runs WHERE schedule = :schedule ORDER BY number DESC LIMIT -1 OFFSET {KEPT_RUNS}"
            unneeded = f"number IN ({old}) AND NOT {_IS_OPEN} AND number IS NOT {_LAST_RESULT}"
            self._db.execute(f"DELETE FROM runs WHERE {unneeded}", named)

    def update(self, report: ReportRun, now: float) -> None:
        ended = None if report.status == "running" else now
        self._db.execute(
            f"UPDATE runs SET status = ?, ended = ?, result = ?, note = ? WHERE task = ? AND {_IS_OPEN}",
            (report.status, ended, _shortened(report.result), _shortened(report.note), report.task),
        )

    def forget(self, tasks: Sequence[str]) -> None:
        with transaction(self._db):
            erase = "UPDATE runs SET result = '', note = 'Its session was deleted.' WHERE task = ?"
            is_changed = self._db.executemany(erase, [(task,) for task in tasks]).rowcount > 0
        if is_changed:
            purge_deleted(self._db)

    def find(self, task: str) -> Run:
        if found := self._runs("task = :task", task=task):
            return found[0]
        raise NotFoundError("That run is not on record. `teatro schedule runs` shows those that are.")

    def due(self) -> tuple[Run, ...]:
        return self._runs("status = 'due'")

    def last_result(self, schedule: str) -> Run | None:
        return next(iter(self._runs(f"number = {_LAST_RESULT}", schedule=schedule)), None)

    def latest(self, schedule: str, most: int) -> tuple[Run, ...]:
        """Returns the latest runs of each schedule, or of the one named, and every open run."""
        ranked = "SELECT number, row_number() OVER (PARTITION BY schedule ORDER BY number DESC) AS place FROM runs"
        recent = f"number IN (SELECT number FROM ({ranked}) WHERE place <= :most)"
        return self._runs(f":schedule IN ('', schedule) AND ({recent} OR {_IS_OPEN})", schedule=schedule, most=most)

    def _record_firing(self, timetable: Timetable, firing: Firing) -> None:
        name = timetable.name
        if missed := firing.missed:
            task = self._task(name, missed[0], "missed")  # if the clock was ahead, that time is still to come
            note = _missed_note(timetable, missed)
            self.add(Run(task=task, schedule=name, trigger="cron", due=missed[0], status="missed", note=note))
        if firing.run:
            trigger, due = firing.run
            self.add(Run(task=self._task(name, due, trigger), schedule=name, trigger=trigger, due=due))

    def _task(self, schedule: str, due: float, kind: str) -> str:
        """Derives a run's task id, so that the kernel would recognise a repeat even if this record were lost."""
        return hashlib.sha256(repr((self._project, schedule, float(due), kind)).encode()).hexdigest()[:16]

    def _runs(self, condition: str, **values: object) -> tuple[Run, ...]:
        rows = self._db.execute(f"SELECT * FROM runs WHERE {condition} ORDER BY number DESC", values)
        return tuple(Run(**dict(zip(Run.__struct_fields__, row[1:], strict=True))) for row in rows)


def _missed_note(timetable: Timetable, missed: Sequence[float]) -> str:
    cause = "The daemon was down, the machine slept or its clock jumped."
    if len(missed) == 1:
        return cause
    if len(missed) == MAX_COUNTED:
        return f"{MAX_COUNTED:,} runs or more. {cause}"
    return f"{len(missed)} runs, up to {format_time(missed[-1], timetable.zone)}. {cause}"


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_RESULT_LENGTH else f"{text[:MAX_RESULT_LENGTH]}\n[The rest is in the session.]"
