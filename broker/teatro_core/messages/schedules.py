"""Between a client and the scheduler. Each request gets one reply that repeats its number, and is safe to repeat."""

from typing import Literal

from teatro_core.messages.base import Message, Record
from teatro_core.messages.events import Status
from teatro_core.messages.requests import Failed

Trigger = Literal["cron", "catch-up", "manual"]
RunStatus = Literal["due", "running", "missed", "skipped"] | Status
OPEN: tuple[RunStatus, ...] = ("due", "running")


class Timetable(Record, frozen=True, kw_only=True):
    """When a schedule fires. `zone` is an IANA name, or the path of a zone file."""

    name: str
    cron: str
    zone: str
    catch_up: bool = False


class Run(Record, frozen=True, kw_only=True):
    """One fire of a schedule, or a series of missed ones. `task` is the id under which it starts, if it does.

    `due` and `ended` are in seconds since 1970. `note` says why it did not start, or did not end well.
    """

    task: str
    schedule: str
    trigger: Trigger
    due: float
    status: RunStatus = "due"
    ended: float | None = None
    result: str = ""
    note: str = ""


class ScheduleRequest(Message, frozen=True, kw_only=True):
    request: int = 0
    project: str = ""


class AwaitDue(ScheduleRequest, frozen=True, kw_only=True):
    """Sets the project's timetables, and waits until a run is due. A run stays due until it is reported on."""

    timetables: tuple[Timetable, ...]


class ReportRun(ScheduleRequest, frozen=True, kw_only=True):
    """Says that a run has started, or how it ended. One that has ended stays as it is."""

    task: str
    status: RunStatus
    result: str = ""
    note: str = ""


class RunNow(ScheduleRequest, frozen=True, kw_only=True):
    """Fires a schedule out of turn. The client chooses the `task` id."""

    schedule: str
    task: str


class AwaitRun(ScheduleRequest, frozen=True, kw_only=True):
    """Waits until a run is due no more or, with `to_end`, until it has ended."""

    task: str
    to_end: bool = False


class ListRuns(ScheduleRequest, frozen=True, kw_only=True):
    """Asks for the `most` latest runs of each schedule, or of the one named, and for every open one."""

    schedule: str = ""
    most: int = 0


class ForgetRuns(ScheduleRequest, frozen=True, kw_only=True):
    """Erases the results and notes of these tasks' runs. The times stay, since they keep a run from firing twice."""

    tasks: tuple[str, ...]


class Runs(Message, frozen=True, kw_only=True):
    """The runs that a request found or changed, the latest first."""

    request: int
    runs: tuple[Run, ...]


class DueRuns(Message, frozen=True, kw_only=True):
    """The answer to `AwaitDue`. `previous` has the latest run of each of these schedules that left a result."""

    request: int
    runs: tuple[Run, ...]
    previous: dict[str, Run]


ToScheduler = AwaitDue | ReportRun | RunNow | AwaitRun | ListRuns | ForgetRuns
FromScheduler = Runs | DueRuns | Failed
