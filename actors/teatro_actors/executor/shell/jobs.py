"""Keeps each session's background jobs, and tells the kernel how they stand."""

import asyncio
import contextlib

from msgspec import Struct

from teatro_actors.executor.process.shell import Shell
from teatro_actors.executor.shell.live import LiveStream, Send
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.live import HostedJob, HostedJobs

MAX_JOBS = 16
JOB_TICK_SECONDS = 0.25


class Job(Struct, kw_only=True):
    """`shown` is how much of the output the model has had, and `end_is_known` whether it has heard of the end."""

    number: int
    shell: Shell
    unconfined: bool
    command: str
    session: str
    task: str
    call: str
    stream: LiveStream
    shown: int = 0
    end_is_known: bool = False
    stopped_by: str = ""


class JobNumbers:
    """Session state, so that a number never names two jobs."""

    last = 0


class Jobs:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._by_session: dict[str, dict[int, Job]] = {}
        self._followers: set[asyncio.Task[None]] = set()

    def of(self, session: str) -> dict[int, Job]:
        return self._by_session.get(session, {})

    def make_room(self, session: str) -> bool:
        """Forgets an ended job if the session has too many. Returns whether another can start."""
        jobs = self.of(session)
        if len(jobs) >= MAX_JOBS and (ended := [job for job in jobs.values() if job.shell.status is not None]):
            del jobs[ended[0].number]
        return len(jobs) < MAX_JOBS

    def add(self, shell: Shell, command: str, workspace: Workspace, stream: LiveStream) -> Job:
        numbers = workspace.state(JobNumbers)
        stream.job = numbers.last = numbers.last + 1
        stream.awaited_by = ""
        job = Job(
            number=stream.job,
            shell=shell,
            unconfined=workspace.unconfined,
            command=command,
            session=workspace.session,
            task=workspace.task,
            call=workspace.call_key,
            stream=stream,
        )
        self._by_session.setdefault(job.session, {})[job.number] = job
        self._report(job.session)
        follower = asyncio.create_task(self._follow(job))
        self._followers.add(follower)
        follower.add_done_callback(self._followers.discard)
        return job

    def note_end(self, job: Job) -> str:
        """Returns the words that tell the model of a job's end."""
        if not job.end_is_known:
            job.end_is_known = True
            self._report(job.session)
        if job.stopped_by == "user":
            return f"The user stopped job {job.number}"
        return f"Job {job.number} ended with exit code {job.shell.status}"

    def task_cancelled(self, task: str) -> None:
        """Its jobs are being killed, which must not wake the model."""
        for jobs in self._by_session.values():
            for job in jobs.values():
                if job.task == task and job.shell.status is None:
                    job.stopped_by = "cancellation"

    def close_session(self, session: str) -> None:
        if self._by_session.pop(session, None):
            self._report(session)

    def report_all(self) -> None:
        for session in self._by_session:
            self._report(session)

    async def _follow(self, job: Job) -> None:
        while job.shell.status is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(JOB_TICK_SECONDS):
                    await job.shell.finished.wait()  # `Shell.wait` would count as a call that waits for it.
            if self.of(job.session).get(job.number) is not job:
                return
            if job.shell.status is None:
                job.stream.tick()
        job.stream.finish()
        self._report(job.session)

    def _report(self, session: str) -> None:
        jobs = tuple(
            HostedJob(
                number=job.number,
                call=job.call,
                began=job.stream.began,
                exit_code=job.shell.status,
                is_stopped=bool(job.stopped_by),
                is_reported=job.end_is_known,
            )
            for job in self.of(session).values()
        )
        self._send(HostedJobs(session=session, jobs=jobs))
