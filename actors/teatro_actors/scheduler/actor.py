"""The scheduler's actor: it answers clients, and wakes each waiting daemon when a run is due."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from msgspec import Struct

from teatro_actors.scheduler.record import FILE_NAME, FireRecord
from teatro_core.messages import schedules as s
from teatro_core.messages.base import Role
from teatro_core.messages.requests import Failed
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_core.transport.actor import Actor, Boot

MAX_SLEEP_SECONDS = 5  # timers stand still while the machine sleeps, and take no notice when its clock is set


class PendingWait(Struct):
    """Holds a daemon's waiting request. Nothing comes due while the clock reads from `since` up to `until`."""

    client: str
    request: s.AwaitDue
    since: float = 0
    until: float = 0


class Scheduler(Actor):
    """Keeps only waiting requests in memory. Clients repeat those after a restart, so a kill loses nothing."""

    role = "scheduler"
    accepts: ClassVar[Mapping[Role, Any]] = {"client": s.ToScheduler}

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._waits: dict[str, PendingWait] = {}  # by project
        self._followers: dict[tuple[str, int], s.AwaitRun] = {}  # by client and request

    def handle(self, sender: str, message: Any) -> None:
        if isinstance(message, s.AwaitDue):
            self._waits[message.project] = PendingWait(sender, message)
        elif isinstance(message, s.ScheduleRequest):
            with self._reporting_failures(sender, message), contextlib.closing(self._open(message)) as record:
                self._answer(sender, message, record, time.time())

    def tick(self) -> float | None:
        now = time.time()
        for wait in [each for each in self._waits.values() if not each.since <= now < each.until]:
            del self._waits[wait.request.project]
            with (
                self._reporting_failures(wait.client, wait.request),
                contextlib.closing(self._open(wait.request)) as record,
            ):
                self._send_due_or_wait(wait, record, now)
        return min(
            (max(0, min(each.until - time.time(), MAX_SLEEP_SECONDS)) for each in self._waits.values()), default=None
        )

    def _send_due_or_wait(self, wait: PendingWait, record: FireRecord, now: float) -> None:
        wait.since, wait.until = now, record.advance(wait.request.timetables, now)
        if due := record.due():
            previous = {run.schedule: last for run in due if (last := record.last_result(run.schedule))}
            self.send(wait.client, s.DueRuns(request=wait.request.request, runs=due, previous=previous))
        else:
            self._waits[wait.request.project] = wait

    def _answer(self, client: str, request: s.ScheduleRequest, record: FireRecord, now: float) -> None:
        match request:
            case s.ListRuns():
                self.send(client, s.Runs(request=request.request, runs=record.latest(request.schedule, request.most)))
            case s.RunNow():
                record.add(s.Run(task=request.task, schedule=request.schedule, trigger="manual", due=now))
                self.send(client, s.Runs(request=request.request, runs=(record.find(request.task),)))
                if wait := self._waits.get(request.project):
                    wait.until = now
            case s.ReportRun():
                record.update(request, now)
                self.send(client, s.Runs(request=request.request, runs=()))
                self._tell_followers(record.find(request.task))
            case s.ForgetRuns():
                record.forget(request.tasks)
                self.send(client, s.Runs(request=request.request, runs=()))
            case s.AwaitRun():
                run = record.find(request.task)
                self._followers[client, request.request] = request
                self._tell_followers(run)

    def _tell_followers(self, run: s.Run) -> None:
        for (client, number), request in list(self._followers.items()):
            if request.task == run.task and run.status not in (s.OPEN if request.to_end else ("due",)):
                del self._followers[client, number]
                self.send(client, s.Runs(request=number, runs=(run,)))

    def _open(self, request: s.ScheduleRequest) -> FireRecord:
        """Opens the record afresh, since the store may have moved. A project with no schedules gets no file."""
        store = self.home.project_store(request.project)
        writes = isinstance(request, s.RunNow) or (isinstance(request, s.AwaitDue) and request.timetables)
        return FireRecord(request.project, store if writes or os.path.exists(f"{store}/{FILE_NAME}") else None)

    @contextlib.contextmanager
    def _reporting_failures(self, client: str, request: s.ScheduleRequest) -> Iterator[None]:
        """Sends any failure to the client as the request's answer."""
        try:
            yield
        except TeatroError as error:
            self.send(client, Failed(request=request.request, exit_code=error.exit_code, text=str(error)))
        except Exception as error:
            log_failure(self.role, error)
            text = f"The scheduler met a fault of its own ({type(error).__name__}). `teatro logs` shows where."
            if isinstance(error, sqlite3.Error | OSError):
                path = f"{self.home.project_store(request.project)}/{FILE_NAME}"
                text = f"{path} cannot be used: {error}. Free some space, or move it away if it is damaged."
            self.send(client, Failed(request=request.request, exit_code=1, text=text))
