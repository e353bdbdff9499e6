"""Keeps the live sessions going: feeds them, fails them, resumes them, and closes those that nobody needs."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator

from teatro_actors.kernel.loop import reducer
from teatro_actors.kernel.runtime.delegation import Delegation
from teatro_actors.kernel.runtime.session import Services, Session
from teatro_actors.kernel.runtime.session_store import SessionStore
from teatro_actors.kernel.runtime.unjournaled_failures import UnjournaledFailures
from teatro_core.messages import requests as r
from teatro_core.messages.broker import Hold
from teatro_core.messages.tasks import CloseSession, EndTask, GrantHandle, LiveTasks
from teatro_core.messages.tools import CallResult
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure

UNWATCHED_SECONDS = 5  # before a task that no client follows is cancelled
ADOPTION_SECONDS = 2  # for the clients of a dead supervisor to lend their tasks a new grant
ROLL_CALL = ""  # among the deadlines, that which is no session's


class SessionManager:
    def __init__(self, services: Services, library: SessionStore, write_offs: UnjournaledFailures) -> None:
        self.services, self.library, self.write_offs, self.send = services, library, write_offs, services.send
        self._delegation = Delegation(library, services)
        services.spent_by_relatives = self._delegation.spent_by_relatives
        self._deadlines: dict[str, float] = {}
        self._adoption_ends = 0.0
        self._busy: bool | None = None

    def tick(self) -> float | None:
        """Does what is due. Returns the seconds until more is."""
        for key in [key for key, when in self._deadlines.items() if when <= time.monotonic()]:
            del self._deadlines[key]
            if key == ROLL_CALL:
                self.send("redactor", LiveTasks(sessions=frozenset(self.library.live)))
            elif (session := self.library.live.get(key)) and session.awaits_suspended_client():
                self.settle(session)
            elif session:
                gone = reducer.Stop("cancelled", "The task's client went away. Use --detach to leave a task running.")
                self.feed(session, gone if session.grant else self.write_offs.end_of(session.state.task))
        while self.services.deferred_actions:
            session, chore = self.services.deferred_actions.popleft()
            if isinstance(chore, CallResult):
                self.feed(session, chore)
                continue
            try:
                for target, stimulus in self._delegation.run(session, chore):
                    self.feed(target, stimulus)
            except Exception as error:
                self.feed(session, reducer.Stop("failed", self.explain(error)))
        wait = self.services.outbox.tick()
        return min(self._deadlines.values()) - time.monotonic() if wait is None and self._deadlines else wait

    def stop_all(self) -> None:
        for session in [session for session in self.library.live.values() if session.grant]:
            self.feed(session, reducer.Stop("cancelled", "Teatro was stopped."))

    def resume_all(self, grants: Iterable[GrantHandle]) -> None:
        """After this or another process has started anew."""
        self._adoption_ends = self._adoption_ends or time.monotonic() + ADOPTION_SECONDS
        self._deadlines[ROLL_CALL] = self._adoption_ends  # by then the clients are back
        for grant in grants:
            self.resume(grant)
        self._busy = None
        self._report_busy()
        for session in self.library.live.values():
            # An empty batch makes the broker name the watchers that left while it was away.
            self.send(tuple(session.watchers), r.Published(project=session.project, session=session.ref, events=()))

    def resume(self, grant: GrantHandle) -> None:
        try:
            found = self.library.holding(grant.project, grant.task)
        except Exception as error:
            log_failure("kernel", error)
            found = None
        if found and (task := found[0].state.task) and task.id == grant.task:
            session = found[0]
            self.attach_credentials(session, grant)
            session.forget_requests()
            self.feed(session, reducer.Resume())
        else:
            end = found[0].state.last_end if found else None
            at = end.ts if end and end.task == grant.task else None
            self.send(
                "redactor",
                EndTask(session=found[0].key if found else "", task=grant.task, stamp=grant.stamp, kill=True, at=at),
            )
            if found:
                self.settle(found[0])

    def attach_credentials(self, session: Session, grant: GrantHandle) -> None:
        if session.grant is None:
            self._deadlines.pop(session.key, None)
        session.grant, session.fresh = grant, False

    @contextlib.contextmanager
    def using(self, session: Session) -> Iterator[Session]:
        try:
            yield session
        finally:
            self.settle(session)

    def feed(self, session: Session, stimulus: reducer.Stimulus) -> None:
        task = session.state.task
        try:
            session.feed(self.write_offs.end_of(task) if task and task in self.write_offs else stimulus)
        except Exception as error:
            if (
                task is None and session.state.task is None
            ):  # there is no task to fail, so whoever asked must hear of it
                self.settle(session)
                raise
            self._abort(session, self.explain(error))
        if task and session.state.task is None:
            self.library.note_restoration(session)
            for relative, news in self._delegation.after_end(session):
                self.feed(relative, news)
        if session.state.task is None or task is None or isinstance(stimulus, reducer.Resume):
            self.settle(session)

    def _abort(self, session: Session, reason: str) -> None:
        """Fail the task. If not even that can be journaled, its clients are told all the same, and its tree ends."""
        try:
            session.feed(reducer.Stop("failed", reason))
        except Exception:
            if session.state.task:
                self.write_offs.add(session.state.task)
                session.publish((reducer.ended(session.state.task, "failed", time.time(), reason),))
            session.release(kill=True)
            self.library.live.pop(session.key, None)
            self.send("redactor", CloseSession(session.key))
            for relative in self._delegation.relatives(session):
                self.feed(relative, reducer.Stop("failed", reason))
            self._report_busy()

    def settle(self, session: Session) -> None:
        """Close a session that nobody needs, and time a task that has lost its clients or its grant."""
        task = session.state.task
        if task is None or (session.grant and (session.watchers or task.options.detached)):
            self._deadlines.pop(session.key, None)
        elif session.key not in self._deadlines:
            if session.grant:
                session.awaits_suspended_client()  # it may be woken just before the time is up
            # A subagent's grant comes from its parent, a moment after it is asked for.
            is_waiting = session.grant or task.options.parent
            self._deadlines[session.key] = time.monotonic() + UNWATCHED_SECONDS if is_waiting else self._adoption_ends
        if task is None and not session.watchers and session.key in self.library.live:
            del self.library.live[session.key]
            self.send("redactor", CloseSession(session.key))  # even a fresh one may have jobs from an earlier kernel
        self._report_busy()

    def _report_busy(self) -> None:
        busy = any(session.grant for session in self.library.live.values())
        if busy != self._busy:
            self._busy = busy
            self.send("broker", Hold(busy))

    def explain(self, error: Exception) -> str:
        if isinstance(error, TeatroError):
            return str(error)
        log_failure("kernel", error)
        if isinstance(error, sqlite3.Error | OSError):
            folder = self.services.home.file("projects")
            return f"The journal under {folder} cannot be used: {error}. Free some space, or move a damaged one away."
        return f"The kernel met a fault of its own ({type(error).__name__}). `teatro logs` shows where."
