"""What a session's commands are doing now. It is kept in memory, for the clients that attach meanwhile."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from teatro_actors.kernel.loop.state import Task
from teatro_core.messages import events as e
from teatro_core.messages.live import HostedJob, HostedJobs, KillJob, LiveOutput, ReleaseCall
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import call_key
from teatro_core.runtime.errors import NotFoundError

TAIL_CHARACTERS = 16 * 1024  # of each command, besides its latest piece
TAIL_PIECES = 20
MAX_JOBS = 32  # A worker is not trusted to keep its own limit.


class KnownJob(NamedTuple):
    hosted: HostedJob
    address: str
    started: e.ToolStarted

    @property
    def shown(self) -> e.Job:
        job = self.hosted
        return e.Job(
            number=job.number,
            call_id=self.started.call_id,
            command=self.started.summary,
            began=job.began,
            exit_code=job.exit_code,
            is_stopped=job.is_stopped,
        )


class RunningWork:
    """`events_after` reads the session's journal."""

    def __init__(self, session: str, events_after: Callable[[int], Iterator[e.JournaledEvent]]) -> None:
        self._session, self._events_after = session, events_after
        self._jobs: dict[int, KnownJob] = {}
        self._tails: dict[str, deque[e.CommandOutput]] = {}  # by the key of the call that started the command
        self._unheard: set[int] = set()  # These jobs ended by themselves, and nobody has woken the model yet.

    def take_output(self, output: LiveOutput, task: Task | None) -> list[e.Event]:
        self._drop_finished_tails(task)
        if output.call not in self._calls(task):
            return []
        tail = self._tails.setdefault(output.call, deque(maxlen=TAIL_PIECES))
        while sum(len(piece.text) for piece in tail) > TAIL_CHARACTERS:
            tail.popleft()
        tail.append(output.piece)
        return [output.piece]

    def take_jobs(self, news: HostedJobs) -> list[e.Event]:
        before = self._jobs
        self._jobs = {number: job for number, job in before.items() if job.address != news.address}
        ended: list[e.Event] = []
        for hosted in news.jobs[:MAX_JOBS]:
            old = before.get(hosted.number)
            old = old if old and old.hosted.call == hosted.call else None
            if started := old.started if old else self._start_of(hosted.call):
                job = self._jobs[hosted.number] = KnownJob(hosted, news.address, started)
                if old and old.hosted.exit_code is None and hosted.exit_code is not None:
                    ended.append(e.JobEnded(job=job.shown))
                    self._unheard.add(hosted.number)
        listed = e.Jobs(jobs=tuple(job.shown for job in self._jobs.values()))
        return [] if listed.jobs == tuple(job.shown for job in before.values()) else [listed, *ended]

    def so_far(self, task: Task | None) -> list[e.Event]:
        """Returns what a client that attaches now needs, after the journal."""
        self._drop_finished_tails(task)
        listed = [e.Jobs(jobs=tuple(job.shown for job in self._jobs.values()))] if self._jobs else []
        numbers = {job.hosted.call: number for number, job in self._jobs.items()}
        pieces = (
            replace(piece, call_id="", job=numbers[call]) if call in numbers else piece
            for call, tail in self._tails.items()
            for piece in tail
        )
        return [*listed, *pieces]

    def wake_up(self) -> e.WorkOffered | None:
        """Returns, once, the task that tells the model of the jobs whose end it has missed."""
        unheard, self._unheard = self._unheard, set()
        jobs = [job for number, job in self._jobs.items() if number in unheard]
        jobs = [job for job in jobs if not (job.hosted.is_reported or job.hosted.is_stopped)]
        if not jobs:
            return None
        text = " ".join(f"Job {job.hosted.number} has ended." for job in jobs)
        return e.WorkOffered(text=text, sender="", calls=tuple(map(_call_for_output, jobs)))

    def releases(self, task: Task | None) -> list[ReleaseCall]:
        calls = [
            ReleaseCall(session=self._session, address=started.address, call=call_key(task.turn, started.call_id))
            for pending in (task.open_calls if task else ())
            if task and (started := pending.started) and "shell" in started.traits and not started.errand
        ]
        if not calls:
            raise NotFoundError("The model is not waiting for a command.")
        return calls

    def kill(self, number: int) -> KillJob:
        if number not in self._jobs:
            raise NotFoundError(f"There is no job {number} in this session.")
        return KillJob(session=self._session, address=self._jobs[number].address, job=number)

    def _calls(self, task: Task | None) -> set[str]:
        running = {call_key(task.turn, each.call.id) for each in task.open_calls if each.started} if task else set()
        return running | {job.hosted.call for job in self._jobs.values()}

    def _drop_finished_tails(self, task: Task | None) -> None:
        if self._tails:
            calls = self._calls(task)
            self._tails = {call: tail for call, tail in self._tails.items() if call in calls}

    def _start_of(self, call: str) -> e.ToolStarted | None:
        turn, _, call_id = call.partition(":")
        events = self._events_after(int(turn)) if turn.isdecimal() and len(turn) < 16 else ()
        starts = (event.started if isinstance(event, e.CallOffered) else event for event in events)
        return next((each for each in starts if isinstance(each, e.ToolStarted) and each.call_id == call_id), None)


def _call_for_output(job: KnownJob) -> ToolCall:
    arguments = {"job": job.hosted.number, "action": "output", "command": ""}
    return ToolCall(id="", name=job.started.tool_name, arguments=json.encode(arguments).decode())
