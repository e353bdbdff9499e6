"""The scheduler's process: it keeps the requests that wait, and the time."""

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
from teatro_core.runtime.actor import Actor, Boot
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure

MAX_SLEEP_SECONDS = 5  # timers stand still while the machine sleeps, and take no notice when its clock is set


class PendingWait(Struct):
    """A daemon's waiting request. Nothing comes due while the clock reads from `since` up to `until`."""

    client: str
    request: s.AwaitDue
    since: float = 0
    until: float = 0


class Scheduler(Actor):
    """All else is in the record, and clients repeat these requests after a restart, so a kill loses nothing."""

    role = "scheduler"
    accepts: ClassVar[Mapping[Role, Any]] = {"client": s.ToScheduler}

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._vigils: dict[str, PendingWait] = {}  # by project
        self._followers: dict[tuple[str, int], s.AwaitRun] = {}  # by client and request

    def handle(self, sender: str, message: Any) -> None:
        if isinstance(message, s.AwaitDue):
            self._vigils[message.project] = PendingWait(sender, message)
        elif isinstance(message, s.ScheduleRequest):
            with self._serving(sender, message), contextlib.closing(self._open(message)) as record:
                self._answer(sender, message, record, time.time())

    def tick(self) -> float | None:
        now = time.time()
        for vigil in [each for each in self._vigils.values() if not each.since <= now < each.until]:
            del self._vigils[vigil.request.project]
            with self._serving(vigil.client, vigil.request), contextlib.closing(self._open(vigil.request)) as record:
                self._keep(vigil, record, now)
        return min(
            (max(0, min(each.until - time.time(), MAX_SLEEP_SECONDS)) for each in self._vigils.values()), default=None
        )

    def _keep(self, vigil: PendingWait, record: FireRecord, now: float) -> None:
        vigil.since, vigil.until = now, record.advance(vigil.request.timetables, now)
        if due := record.due():
            previous = {run.schedule: last for run in due if (last := record.last_result(run.schedule))}
            self.send(vigil.client, s.DueRuns(request=vigil.request.request, runs=due, previous=previous))
        else:
            self._vigils[vigil.request.project] = vigil

    def _answer(self, client: str, request: s.ScheduleRequest, record: FireRecord, now: float) -> None:
        match request:
            case s.ListRuns():
                self.send(client, s.Runs(request=request.request, runs=record.latest(request.schedule, request.most)))
            case s.RunNow():
                record.add(s.Run(task=request.task, schedule=request.schedule, trigger="manual", due=now))
                self.send(client, s.Runs(request=request.request, runs=(record.find(request.task),)))
                if vigil := self._vigils.get(request.project):
                    vigil.until = now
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
        """Anew each time, since the project's store may be moved. A project with no schedules gets no file."""
        store = self.home.project_store(request.project)
        writes = isinstance(request, s.RunNow) or (isinstance(request, s.AwaitDue) and request.timetables)
        return FireRecord(request.project, store if writes or os.path.exists(f"{store}/{FILE_NAME}") else None)

    @contextlib.contextmanager
    def _serving(self, client: str, request: s.ScheduleRequest) -> Iterator[None]:
        """A failure becomes the request's answer."""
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
