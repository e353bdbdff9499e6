"""Keeps the live sessions going: feeds them, fails them, resumes them, and closes those that nobody needs."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from teatro_actors.kernel.loop import hosting, reducer
from teatro_actors.kernel.loop.calls import RecallHistory
from teatro_actors.kernel.loop.stimuli import Resume, Stop, SubagentEnded, SubagentOpened
from teatro_actors.kernel.loop.subagents import CancelSubagents, ReportToParent, StartSubagent
from teatro_actors.kernel.runtime.session import LocalEffect, Services, Session
from teatro_actors.kernel.runtime.session_store import SessionStore
from teatro_actors.kernel.runtime.waiting import Waiting
from teatro_actors.kernel.store.recall import recall
from teatro_core.messages import requests as r
from teatro_core.messages.broker import Busy
from teatro_core.messages.tasks import CloseSession, Delegate, GrantHandle, LiveTasks
from teatro_core.messages.tools import CallResult
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_core.util.database import is_locked

UNWATCHED_SECONDS = 5  # A task that no client follows is cancelled after this long.
ADOPTION_SECONDS = 2  # The clients of a dead supervisor have this long to lend their tasks a new grant.
LENDING_SECONDS = 30  # A grant that a client has sent may take this long, if the redactor is slow or restarts.
LEDGER_RETRY_SECONDS = 0.1
LIVE_TASKS_KEY = ""  # Under this key, and no session's, is the deadline for sending `LiveTasks`.
CLIENT_GONE = Stop("cancelled", "The task's client went away. Use --detach to leave a task running.", is_cut_off=True)


class SessionManager:
    def __init__(self, services: Services, store: SessionStore) -> None:
        self.services, self.store, self.send = services, store, services.send
        self.waiting = Waiting()
        self.starting: set[str] = set()  # The journal does not know these tasks yet, since their start waits.
        self._deadlines: dict[str, float] = {}
        self._adoption_ends = 0.0
        self._busy: Busy | None = None

    def tick(self) -> float | None:
        """Does what is due. Returns the seconds until more is."""
        for key in [key for key, when in self._deadlines.items() if when <= time.monotonic()]:
            del self._deadlines[key]
            if key == LIVE_TASKS_KEY:
                self.send("redactor", LiveTasks(sessions=frozenset(self.store.live)))
            elif (session := self.store.live.get(key)) and session.awaits_suspended_client():
                self.close_if_idle(session)
            elif session:
                self._deadlines[key] = math.inf
                self.waiting.run(session.project, partial(self._end_if_overdue, session))
        self._perform_local_effects()
        waits = [self.waiting.tick(), self._flush_ledger(), self.services.outbox.tick()]
        if self.services.local_effects:
            return 0
        waits += [when - time.monotonic() for when in self._deadlines.values() if when < math.inf]
        return min((wait for wait in waits if wait is not None), default=None)

    def _end_if_overdue(self, session: Session) -> None:
        """Its client or its grant may have come back while the journal was locked."""
        if self._deadlines.get(session.key) == math.inf and self._is_live(session):
            self.feed(session, CLIENT_GONE if session.grant else self.services.memory.end_of(session.state.task))
            self._deadlines.pop(session.key, None)

    def _flush_ledger(self) -> float | None:
        try:
            return None if self.services.ledger.flush() else LEDGER_RETRY_SECONDS
        except (OSError, sqlite3.Error, TeatroError) as error:
            log_failure("kernel", error)
            return LEDGER_RETRY_SECONDS

    def _is_live(self, session: Session) -> bool:
        return self.store.live.get(session.key) is session

    def feed_in_turn(self, session: Session, stimulus: reducer.Stimulus) -> None:
        """Feeds a running task once the work ahead of it is done, unless that has ended the task."""
        grant = session.grant

        def feed() -> None:
            if session.grant and grant and session.grant.task == grant.task:
                self.feed(session, stimulus)

        self.waiting.run(session.project, feed)

    def stop_all(self) -> None:
        self.waiting.close()
        for session in [session for session in self.store.live.values() if session.grant]:
            self.feed(session, Stop("cancelled", "Teatro was stopped.", is_cut_off=True))
        self._perform_local_effects()

    def _perform_local_effects(self) -> None:
        while self.services.local_effects:
            session, effect = self.services.local_effects.popleft()
            self.waiting.run(session.project, partial(self._perform_or_fail, session, effect))

    def _perform_or_fail(self, session: Session, effect: LocalEffect) -> None:
        if session.state.task and not self._is_live(session):  # It was aborted while the effect waited.
            return
        try:
            self._perform(session, effect)
        except Exception as error:
            if self.waiting.can_wait_out(error):
                raise
            self.feed(session, Stop("failed", self.explain(error)))

    def _perform(self, session: Session, effect: LocalEffect) -> None:
        running = [(other, other.state.task) for other in self.store.live.values() if other.state.task]
        match effect:
            case RecallHistory():
                self.waiting.in_slices(self._recall(session, effect, session.grant))
            case StartSubagent() if session.state.task and session.state.task.id == effect.begin.options.parent:
                self._start_subagent(session, effect)
            case ReportToParent():
                for parent in (other for other, task in running if task.id == effect.parent):
                    self.feed(parent, SubagentEnded(effect.end))
            case CancelSubagents():
                for child in (other for other, task in running if task.options.parent == effect.parent):
                    self.feed(child, Stop("cancelled", "Its parent task has ended."))

    def _recall(self, session: Session, effect: RecallHistory, grant: GrantHandle | None) -> Iterator[None]:
        outcome: reducer.Stimulus
        try:
            text, failed = yield from recall(effect.call, session.journal, session.number, session.state.model)
            outcome = CallResult(session=session.key, call_id=effect.call.id, text=text, error=failed)
        except Exception as error:
            outcome = Stop("failed", self.explain(error))
        if grant and session.grant and session.grant.task == grant.task:
            self.feed_in_turn(session, outcome)

    def _start_subagent(self, parent: Session, start: StartSubagent) -> None:
        """After a crash the journal has the subagent already, so it goes on, or reports again."""
        name = start.begin.task
        if found := self.store.find_task(parent.project, name):
            child = found[0]
        else:
            child = self.store.open_child(parent, name, start.title)
            child.fresh = False
            self.feed(child, start.begin)
        if start.call_id:
            self.feed(parent, SubagentOpened(start.call_id, child.ref))
        if (task := child.state.task) is None:
            child.forget_requests()
            self.feed(child, Resume())
        elif child.grant is None:
            self.send("redactor", Delegate(parent=task.options.parent, task=name, options=task.options))

    def resume_all(self, grants: Iterable[GrantHandle]) -> None:
        """Resumes the tasks that have a grant, after this or another process has restarted."""
        self._adoption_ends = self._adoption_ends or time.monotonic() + ADOPTION_SECONDS
        self._deadlines[LIVE_TASKS_KEY] = self._adoption_ends  # By then the clients are back.
        for grant in grants:
            self.resume_in_turn(grant)
        self._busy = None
        self._report_busy()
        for session in self.store.live.values():
            # An empty batch makes the broker name the watchers that left while it was away.
            self.send(tuple(session.watchers), r.Published(project=session.project, session=session.ref, events=()))

    def resume_in_turn(self, grant: GrantHandle) -> None:
        if grant.task not in self.starting:
            self.waiting.run(grant.project, partial(self.resume, grant))

    def resume(self, grant: GrantHandle) -> None:
        try:
            found = self.store.find_task(grant.project, grant.task)
        except Exception as error:
            if self.waiting.can_wait_out(error):
                raise
            log_failure("kernel", error)
            found = None
        if found and (task := found[0].state.task) and task.id == grant.task:
            session = found[0]
            self.attach_credentials(session, grant)
            session.forget_requests()
            self.feed(session, Resume())
        else:
            end = found[0].state.last_end if found else None
            at = end.ts if end and end.task == grant.task else None
            self.services.end_task(grant, found[0].key if found else "", at=at)
            if found:
                self.close_if_idle(found[0])

    def await_grant(self, session: Session) -> None:
        """Keeps a client that is back late from ending its own task, by reaching the kernel ahead of its grant."""
        if session.state.task and session.grant is None:
            self._deadlines[session.key] = time.monotonic() + LENDING_SECONDS

    def attach_credentials(self, session: Session, grant: GrantHandle) -> None:
        if session.grant is None:
            self._deadlines.pop(session.key, None)
        session.grant, session.fresh = grant, False

    @contextlib.contextmanager
    def using(self, session: Session) -> Iterator[Session]:
        try:
            yield session
        finally:
            self.close_if_idle(session)

    def feed(self, session: Session, stimulus: reducer.Stimulus) -> None:
        task, memory = session.state.task, self.services.memory
        try:
            session.feed(memory.end_of(task) if task and memory.has_failed(task) else stimulus)
        except Exception as error:
            if task is None and session.state.task is None:  # No task can fail, so whoever asked must hear of it.
                self.close_if_idle(session)
                raise
            if self.waiting.can_wait_out(error):
                raise
            is_cancelled = isinstance(stimulus, Stop) and stimulus.status == "cancelled" and is_locked(error)
            self._abort(session, self.explain(error), "cancelled" if is_cancelled else "failed")
        if task and session.state.task is None:
            self.waiting.run(session.project, partial(self.store.note_restoration, session))
        if session.state.task is None or task is None or isinstance(stimulus, Resume):
            self.close_if_idle(session)

    def _abort(self, session: Session, reason: str, status: Literal["failed", "cancelled"]) -> None:
        """End the task. If not even that can be journaled, its clients are told all the same, and its tree ends."""
        try:
            session.feed(Stop(status, reason))
        except Exception:
            if task := session.state.task:
                self.services.memory.add_failure(task)
                end = reducer.ended(task, status, time.time(), reason)
                session.publish((hosting.at_end(task, end, may_wait=False),))
            session.release(kill=True)
            self.store.live.pop(session.key, None)
            self._deadlines.pop(session.key, None)
            self.send("redactor", CloseSession(session.key))
            for relative in session.relatives():
                self.waiting.run(
                    relative.project, partial(self.feed, relative, Stop(status, reason)), 0, overtakes=True
                )
            self._report_busy()

    def close_if_idle(self, session: Session) -> None:
        """Closes a session that nobody needs, and sets a deadline for a task that has lost its clients or its grant."""
        task = session.state.task
        if task is None or (session.grant and (session.watchers or task.options.detached)):
            self._deadlines.pop(session.key, None)
        elif session.key not in self._deadlines:
            if session.grant:
                session.awaits_suspended_client()  # It may be woken just before the time is up.
            # A subagent's grant comes from its parent, a moment after it is asked for.
            is_waiting = session.grant or task.options.parent
            self._deadlines[session.key] = time.monotonic() + UNWATCHED_SECONDS if is_waiting else self._adoption_ends
        if task is None and not session.watchers and session.key in self.store.live:
            del self.store.live[session.key]
            self.send("redactor", CloseSession(session.key))  # Even a fresh one may have jobs from an earlier kernel.
        self._report_busy()

    def _report_busy(self) -> None:
        running = sum(bool(session.grant) for session in self.store.live.values())
        busy = Busy(busy=running > 0, several=running > 1)
        if busy != self._busy:
            self._busy = busy
            self.send("broker", busy)

    def explain(self, error: Exception) -> str:
        if isinstance(error, TeatroError):
            return str(error)
        log_failure("kernel", error)
        folder = self.services.home.file("projects")
        if is_locked(error):
            return f"Another program keeps this project's journal under {folder} locked. Close it, and try again."
        if isinstance(error, sqlite3.Error | OSError):
            return f"The journal under {folder} cannot be used: {error}. Free some space, or move a damaged one away."
        return f"The kernel met a fault of its own ({type(error).__name__}). `teatro logs` shows where."
