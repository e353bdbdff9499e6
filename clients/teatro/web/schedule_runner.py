"""Starts a project's due runs as tasks, and reports how they end. It lives in the daemon."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from teatro import AsyncClient
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Operations
from teatro.services.schedules.format import Schedule
from teatro.services.schedules.service import ScheduleService, as_ended, session_name
from teatro_core.messages import events as e
from teatro_core.messages import schedules as s
from teatro_core.messages.requests import Page
from teatro_core.messages.tasks import SessionChoice, Submit
from teatro_core.runtime.errors import NotFoundError, TeatroError
from teatro_lib.cron import GRACE_SECONDS, format_time

T = TypeVar("T")

RELOAD_SECONDS = 0.5
RETRY_SECONDS = 0.5
MAX_TRIES = 60  # After these, the runner starts anew, on a new connection.
ALWAYS_OFFERED = ("message", "plan", "toolbox", "recall")  # they reach nothing outside the task


class Runner:
    """`connect` makes a client for the project's root. `arguments` are added to every task.

    A run's task id is on record before the task starts, and the kernel starts no id twice. So the runner keeps
    nothing, and a new one finds in the journal how far the last one got.
    """

    def __init__(self, connect: Callable[[], AsyncClient], arguments: Mapping[str, Any]) -> None:
        self._connect, self._arguments = connect, arguments
        self._client = connect()
        self._schedules = ScheduleService(self._client.operations)
        self._following = asyncio.TaskGroup()
        self._stamp: object = None
        self._timetables: tuple[s.Timetable, ...] = ()

    async def run(self) -> None:
        """Until it is cancelled, which leaves its tasks running."""
        async with self._client, self._following:
            # The scheduler is not started for a project that has no use for it.
            while not self._schedules.folder.entries():
                await asyncio.sleep(RELOAD_SECONDS)
            self._reload()
            for run in await self._client.complete(self._schedules.runs("", 0)):
                await self._recover(run)
            while True:
                due = await _retried(self._await_due)
                for run in due.runs:
                    await self._start(run, due.previous.get(run.schedule))

    async def _await_due(self) -> s.DueRuns:
        """Asks anew whenever the files have changed."""
        operations = self._client.operations
        while True:
            self._reload()
            request = s.AwaitDue(timetables=self._timetables, project=operations.project)
            asking = asyncio.create_task(self._client.complete(operations.connection.request("scheduler", request)))
            try:
                while self._timetables == request.timetables:
                    if (await asyncio.wait([asking], timeout=RELOAD_SECONDS))[0]:
                        return asking.result()  # type: ignore[no-any-return]
                    self._reload()
            finally:
                asking.cancel()

    def _reload(self) -> None:
        if (stamp := self._schedules.folder.stamp()) != self._stamp:
            entries = self._schedules.folder.entries()
            self._timetables = tuple(each.runnable().timetable for each in entries if each.state == "enabled")
            self._stamp = stamp

    async def _recover(self, run: s.Run) -> None:
        """Settles a run that an earlier daemon left open, unless it has yet to start. Nothing is resumed."""
        async with self._connect() as client:
            feed = after = None
            with contextlib.suppress(NotFoundError):
                feed = (await client.attach(session_name(run.schedule), follow=False)).feed
            while feed and (event := await client.complete(client.operations.next_event(feed))):
                if isinstance(event, e.TaskStarted) and event.task == run.task:
                    after = event.seq - 1
        if feed is None or after is None:
            catches_up = any(each.catch_up for each in self._timetables if each.name == run.schedule)
            if run.status == "running":
                await self._report(run, "interrupted", note="Its session was deleted before its end was seen.")
            elif time.time() - run.due > GRACE_SECONDS and (run.trigger == "manual" or not catches_up):
                await self._report(run, "missed", note="The daemon was down.")
        elif feed.running and feed.running.task == run.task and feed.info.is_live:
            await self._report(run, "running")
            self._following.create_task(self._follow(run, feed.ref, after))
        else:  # it is over, which the scheduler must know before it decides to skip the next one
            await self._follow(run, feed.ref, after)

    async def _start(self, run: s.Run, previous: s.Run | None) -> None:
        """The client that submits the task follows it, so that it is never without one to lend it a new grant."""
        await self._client.complete(self._client.operations.connection.await_current_broker())
        async with contextlib.AsyncExitStack() as stack:
            try:
                schedule = self._schedules.folder.find(run.schedule).runnable()
                if not schedule.enabled and run.trigger != "manual":
                    await self._report(run, "skipped", note="The schedule was disabled.")
                    return
                client = await stack.enter_async_context(self._connect())
                page = await client.complete(self._submit(client.operations, run, schedule, previous))
            except TeatroError as error:
                await self._report(run, "failed", note=str(error))
                return
            feed = client.operations.connection.feeds[page.project, page.session]
            self._following.create_task(self._see_through(run, client, feed, stack.pop_all()))
        await self._report(run, "running")

    def _submit(
        self, operations: Operations, run: s.Run, schedule: Schedule, previous: s.Run | None
    ) -> Operation[Page]:
        resolved = operations.resolve(schedule.duty, self._arguments)
        if schedule.tools:
            yield from ScheduleService(operations).check_tools(schedule.tools)
        options = replace(
            resolved.options,
            interactive=False,
            detached=True,
            only_tools=schedule.tools and schedule.tools + ALWAYS_OFFERED,
            policy=replace(resolved.options.policy, rules=resolved.options.policy.rules + schedule.rules),
        )
        choice = SessionChoice(ref=session_name(run.schedule), background=True, afresh=True)
        submit = Submit(
            request=0,
            task=run.task,
            prompt=_goal(run, schedule, previous),
            choice=choice,
            options=options,
            grant=resolved.grant,
            follow=True,
        )
        return (yield from operations.submit(submit, resolved))

    async def _follow(self, run: s.Run, session: str, after: int) -> None:
        """As a client of the task, it also lends it a new grant if the supervisor is killed."""
        async with contextlib.AsyncExitStack() as stack:
            client = await stack.enter_async_context(self._connect())
            await self._see_through(run, client, (await client.attach(session, after)).feed, stack.pop_all())

    async def _see_through(
        self, run: s.Run, client: AsyncClient, feed: Feed, closing: contextlib.AsyncExitStack
    ) -> None:
        async with closing:
            while event := await client.complete(client.operations.next_event(feed, forever=True)):
                if isinstance(event, e.TaskTerminated) and event.task == run.task:
                    ended = as_ended(run, event)
                    await self._report(run, ended.status, ended.result, ended.note)
                    break

    async def _report(self, run: s.Run, status: s.RunStatus, result: str = "", note: str = "") -> None:
        await _retried(lambda: self._client.complete(self._schedules.report(run, status, result, note)))


async def _retried(ask: Callable[[], Awaitable[T]]) -> T:
    """Waits out a full disk. A new runner would not know why a run failed to start, nor follow the others meanwhile."""
    for _ in range(MAX_TRIES - 1):
        try:
            return await ask()
        except NotFoundError:
            raise
        except TeatroError:
            await asyncio.sleep(RETRY_SECONDS)
    return await ask()


def _goal(run: s.Run, schedule: Schedule, previous: s.Run | None) -> str:
    """Its first line becomes the title of a new session."""
    zone = schedule.timetable.zone
    occasion = {"cron": "", "catch-up": ", to make up for missed ones", "manual": ", started by hand"}[run.trigger]
    parts = [
        f"Schedule: {run.schedule}",
        f"This is the run of {format_time(run.due, zone)}{occasion}. Nobody is there to answer questions.",
        schedule.duty,
    ]
    if previous:
        parts.append(f"For reference, the run of {format_time(previous.due, zone)} ended with:\n\n{previous.result}")
    return "\n\n".join(parts)
