"""Answers the requests of clients, each of which may come more than once."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw

from teatro_actors.kernel.loop import compaction
from teatro_actors.kernel.loop.hosting import level_notices, placed
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.loop.stimuli import Begin, Stop
from teatro_actors.kernel.runtime.memory import Taker
from teatro_actors.kernel.runtime.overview import Overview
from teatro_actors.kernel.runtime.session import Session
from teatro_actors.kernel.runtime.session_manager import SessionManager
from teatro_actors.kernel.runtime.session_store import Management, is_unjournaled
from teatro_actors.kernel.runtime.waiting import CANCEL_PATIENCE_SECONDS, PATIENCE_SECONDS
from teatro_actors.kernel.store.journal import Journal
from teatro_core.messages import requests as r
from teatro_core.messages.base import Message
from teatro_core.messages.events import Attendee, Presence, WorkOffered
from teatro_core.messages.overview import JournalLocked
from teatro_core.messages.tasks import CloseSession, StartTask
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.runtime.log import log

ANSWERS_KEPT = 256
# A client asks again after every `Ready`, and these would act again.
Unrepeatable = r.Steer | r.HandOver | r.Cancel | r.ForkSession | r.DeleteSession | r.MoveSessions
# These write to no journal, so they are answered while one is locked.
Reading = r.Attach | r.ListSessions | r.FindSession | r.DescribeContext | r.MoveToBackground | r.StopJob | r.ListTasks
# `Leave` goes ahead too. Behind a later `Attach` of its client, it would cut that client off from the events.
Overtaking = Reading | r.Leave
# These change the overview even if no task runs.
Relisting = r.CloseWorktree | r.ForkSession | r.DeleteSession | r.RenameSession


class RequestHandler:
    def __init__(self, manager: SessionManager) -> None:
        self._manager, self.store, self.services, self.send = manager, manager.store, manager.services, manager.send
        self._answers: dict[tuple[str, int], Message] = {}  # The keys are a client and a request.
        self._awaiting_work: dict[str, r.AwaitWork] = {}  # The keys are clients.
        self._told: set[tuple[str, str]] = set()  # These clients know that these projects' journals are locked.
        self.overview = Overview(self.services, self.store)

    def tick(self) -> float | None:
        """Tells clients of the locks that hold them up, and of changed rows. Returns the seconds until more is due."""
        locked = self._manager.waiting.locked_projects()
        held = {(client, project) for project in locked for client in self._held_up_in(project)}
        for client, project in held - self._told:
            self.send(client, JournalLocked(project=project))
        self._told = held
        return self.overview.tick(locked)

    def _held_up_in(self, project: str) -> set[str]:
        running = (session for session in self.store.live.values() if session.project == project and session.grant)
        return self._manager.waiting.clients_of(project).union(*(session.watchers for session in running))

    def forget(self, client: str) -> None:
        self._awaiting_work.pop(client, None)
        self.overview.forget(client)

    def serve(self, client: str, request: Any) -> None:
        if isinstance(request, r.AwaitWork):
            self._awaiting_work[client] = request
            return
        if isinstance(request, r.StopWatching):
            self.overview.forget(client)
            return
        if isinstance(request, StartTask):
            self._manager.starting.add(request.grant.task)
            project, answer = request.options.owner, partial(self._start, request)
            work = partial(self._reply, client, request, answer)
            self._manager.waiting.run(project, work, PATIENCE_SECONDS, client=client)
            return
        act = self._answer_once if request.request and isinstance(request, Unrepeatable) else self._answer
        work = partial(self._reply, client, request, partial(act, client, request))
        patience = CANCEL_PATIENCE_SECONDS if isinstance(request, r.Cancel) else PATIENCE_SECONDS
        self._manager.waiting.run(request.project, work, patience, isinstance(request, Overtaking), client)

    def _reply(self, client: str, request: Any, answer: Callable[[], Message | None]) -> None:
        """`answer` returns nothing if a thread has taken the request over."""
        if given := self._answers.get((client, request.request)):
            if isinstance(request, StartTask):  # Its client was told that it failed, so a repeat must not start it.
                self.services.end_task(request.grant)
                self._manager.starting.discard(request.grant.task)
            self.send(client, given)
            return
        try:
            if (reply := answer()) is None:
                return
        except Exception as error:
            if self._manager.waiting.can_wait_out(error):
                raise
            if isinstance(request, StartTask):
                self.services.end_task(request.grant)
            reply = self._failure(request, error)
        if isinstance(request, StartTask):
            self._manager.starting.discard(request.grant.task)
        # An offer is sent again with each repeat, since it may have been lost along with the answer.
        is_offer = isinstance(request, r.HandOver) and self.services.memory.taker(_receipt(client, request))
        is_refused_start = isinstance(request, StartTask) and isinstance(reply, r.Failed)
        if request.request and (is_refused_start or (isinstance(request, Unrepeatable) and not is_offer)):
            self._answers[client, request.request] = reply
            if len(self._answers) > ANSWERS_KEPT:
                del self._answers[next(iter(self._answers))]
        self.send(client, reply)
        if isinstance(request, Relisting):
            self.overview.reread(request.project)

    def _start(self, start: StartTask) -> r.Page:
        options = start.options
        follows = start.follow or not options.detached
        if found := self.store.find_task(options.owner, start.grant.task):  # The client has asked again.
            with self._manager.using(found[0]):
                page = self._page(start.client, start.request, found[0], found[1] - 1, follows)
                self._manager.resume(start.grant)
            return page
        if start.choice.beside:
            with self._manager.using(self.store.open_ref(options.owner, start.choice.beside)) as neighbour:
                options = placed(options, neighbour.state, neighbour.key)
        journal = self.store.journal_for(start)
        session = None
        try:
            with journal.transaction():
                session = self.store.choose(start, journal)
                if session.grant:
                    ways = f"Wait, stop it with `teatro cancel {session.ref}`, or start another with --new."
                    raise UsageError(f"Session {session.ref} is running a task. {ways}")
                recorded = session.record(self.services.memory.end_of(session.state.task))
                after = session.state.seq
                session.fresh |= start.choice.afresh
                options = options if start.choice.beside else placed(options, session.state)
                left_out = start.left_out if session.fresh else ()
                begin = Begin(
                    task=start.grant.task,
                    options=options,
                    goal=start.prompt,
                    fresh=session.fresh,
                    instructions=start.instructions,
                    attached=start.attached,
                    attached_files=start.attached_files,
                    overview=start.overview,
                    for_quoted=start.for_quoted,
                    images=start.images,
                    opening_calls=start.opening_calls,
                    restored=self.store.restored_since_last_task(session, options),
                    notices=start.notices + left_out + level_notices(start.options, options),
                )
                recorded += session.record(begin)
        except Exception:
            # Its state may be ahead of the journal. One in memory that a client follows could not be opened again.
            if session and not session.grant and not (session.watchers and is_unjournaled(start)):
                del self.store.live[session.key]
            raise
        if session.fresh and after:
            self.send("redactor", CloseSession(session.key))
        self._manager.attach_credentials(session, start.grant)
        with self._manager.using(session):
            session.perform(recorded)
            if not (options.detached or options.direct):
                self.services.memory.add_follower(session.key, start.client, options.client_pid)
            log("kernel", f"session {session.ref} began task {start.grant.task}")
            return self._page(start.client, start.request, session, after, follows)

    def _answer_once(self, client: str, request: Any) -> Message | None:
        """An earlier kernel may have been killed between acting on this request and answering it."""
        journal = self.store.existing_journal(request.project)
        if journal is None:
            return self._answer(client, request)
        name = _receipt(client, request)
        if number := journal.receipt(name):
            info = self.store.describe_stored(request.project, number)
            if isinstance(request, r.DeleteSession):  # Its purge may have been cut off.
                self._rewrite(client, request, info)
                return None
            return r.Done(request=request.request, sessions=(info,))
        with journal.acting_on(name):
            return self._answer(client, request)

    def _rewrite(self, client: str, request: r.ForkSession | r.DeleteSession, info: r.SessionInfo) -> None:
        from teatro_actors.kernel.store.rewriting import rewrite

        outcome: list[r.SessionInfo | Exception] = []

        def job() -> None:
            try:
                outcome.append(rewrite(self.services.home, request, info, _receipt(client, request)))
            except Exception as error:
                outcome.append(error)

        def answer() -> Message:
            if isinstance(result := outcome[0], Exception):
                return self._failure(request, result)
            return r.Done(request=request.request, sessions=(result,))

        self._manager.waiting.rewrite(request.project, job, then=partial(self._reply, client, request, answer))

    def _failure(self, request: Any, error: Exception) -> r.Failed:
        text = self._manager.explain(error)
        return r.Failed(request=request.request, exit_code=getattr(error, "exit_code", 1), text=text)

    def _answer(self, client: str, request: Any) -> Message | None:
        match request:
            case r.ListTools():
                return r.Tools(request=request.request, tools=tuple(self.services.catalogue.specs.values()))
            case r.ListTasks():
                return self.overview.answer(client, request)
            case r.ListLive():
                stored = [session for session in self.store.live.values() if session.is_listed]
                live = (
                    r.LiveSession(project=s.project, info=self.store.describe(s), attendees=tuple(s.watchers.values()))
                    for s in stored
                )
                taken = {client, *(name for session in self.store.live.values() for name in session.watchers)}
                chats = {name: each.project for name, each in self._awaiting_work.items() if name not in taken}
                is_idle = not self.store.live
                return r.Live(request=request.request, sessions=tuple(live), is_idle=is_idle, new_chats=chats)
            case r.HandOver() if request.chat:
                if (taker := self._taker(client, request)) is None:
                    raise NotFoundError("That chat has just ended, or taken other work. Send it again.")
                self.send(taker.client, r.WorkGiven(request=taker.request, work=_offer_of(client, request)))
                return r.Done(request=request.request)
            case r.PrepareDeletion():
                return self.store.prepare_deletion(request)
            case r.ForkSession() | r.DeleteSession():
                self._rewrite(client, request, self.store.to_rewrite(request))
                return None
            case r.MoveSessions() if self._manager.waiting.is_rewritten(request.source):
                raise UsageError(f"A session of {request.source} is being forked or deleted. Try again in a moment.")
            case r.MoveSessions():
                moved = self.store.move(request.source, request.project, _receipt(client, request))
                return r.Done(request=request.request, sessions=moved)
            case r.Attach(follow=False) if info := self.store.find_closed(request.project, request.session):
                return _stored_page(request, self.store.journal(request.project), info)
            case _ if isinstance(request, Management):
                return r.Done(request=request.request, sessions=self.store.manage(request))
        with self._manager.using(self.store.open_ref(request.project, request.session)) as session:
            return self._act(client, request, session)

    def _act(self, client: str, request: Any, session: Session) -> Message:
        match request:
            case r.Attach():
                if request.follow:
                    self.services.memory.add_follower(session.key, client, request.client_pid)
                if request.lends:
                    self._manager.await_grant(session)
                after = _start_of(request, session.journal, session.number)
                if request.latest and session.state.task:  # A running task is read whole, for what it waits for.
                    after = min(after, session.state.history.task_seq - 1)
                return self._page(client, request.request, session, after, request.follow, request.attendee)
            case r.DescribeContext():
                return _context_report(request.request, session.state, self.store.describe(session))
            case r.Compact() if session.state.task and session.state.task.phase in ("calling", "summarising"):
                raise UsageError("The task is in the middle of a step. Compact once its calls have ended.")
            case r.Compact() | r.Choose():
                self._manager.feed(session, request)
                return _context_report(request.request, session.state, self.store.describe(session))
            case r.MoveToBackground() | r.StopJob():
                work, task = session.work, session.state.task
                for order in [work.kill(request.job)] if isinstance(request, r.StopJob) else work.releases(task):
                    self.send("redactor", order)
                return r.Done(request=request.request)
            case r.Leave():
                session.dismiss(client)
                self.services.memory.drop_follower(session.key, client)
            case r.HandOver() if taker := self._taker(client, request, session):
                session.offer(_offer_of(client, request), taker.client)
                return r.Done(request=request.request, sessions=(self.store.describe(session),))
            case r.Cancel() | r.Steer() | r.HandOver() if session.state.task is None:
                raise NotFoundError(f"No task is running in session {session.ref}.")
        if isinstance(request, r.Cancel):
            self._manager.feed(session, Stop("cancelled", "Cancelled by the user.", request.withdraws))
        elif session.state.task or isinstance(request, r.SetGoal | r.CloseWorktree):
            before = session.state.seq
            self._manager.feed(session, request)
            if isinstance(request, r.Steer | r.HandOver) and (session.state.seq == before or not session.state.task):
                raise NotFoundError("The task ended before it could take this. Send it as a new message.")
        return r.Done(request=request.request, sessions=(self.store.describe(session),))

    def _taker(self, client: str, request: r.HandOver, session: Session | None = None) -> Taker | None:
        """A repeat goes to the same client as before, which takes the work only once."""
        memory, receipt = self.services.memory, _receipt(client, request)
        taker = memory.taker(receipt)
        if taker is None and session and session.taker:
            memory.add_taker(receipt, taker := Taker(session.taker))
        elif taker is None and (awaiting := self._awaiting_work.pop(request.chat, None)):
            memory.add_taker(receipt, taker := Taker(request.chat, awaiting.request))
        return taker

    def _page(
        self, client: str, request: int, session: Session, after: int, follow: bool, attendee: Attendee | None = None
    ) -> r.Page:
        bodies, more = session.journal.page(session.number, after)
        events: list[Any] = [Raw(body) for body in bodies]
        if follow:
            session.admit(client, attendee)  # It counts as there while it catches up, and drops what does not join on.
            events += () if more else [*session.partial.so_far(), *session.work.so_far(session.state.task)]
            if attendee and attendee.label:  # It has no feed yet for what `admit` announced.
                events.append(Presence(session.watchers))
        info = self.store.describe(session)
        return r.Page(
            request=request,
            project=session.project,
            session=session.ref,
            info=info,
            after=after,
            events=tuple(events),
            more=more,
        )


def _receipt(client: str, request: r.Request) -> str:
    return f"{client}/{request.request}" if request.request else ""


def _start_of(attach: r.Attach, journal: Journal, session: int) -> int:
    return journal.before_latest(session, attach.latest) if attach.latest else attach.after


def _stored_page(attach: r.Attach, journal: Journal, info: r.SessionInfo) -> r.Page:
    after = _start_of(attach, journal, info.id or 0)
    bodies, more = journal.page(info.id or 0, after)
    events: Any = tuple(map(Raw, bodies))
    return r.Page(
        request=attach.request,
        project=attach.project,
        session=str(info.id),
        info=info,
        after=after,
        events=events,
        more=more,
    )


def _offer_of(client: str, request: r.HandOver) -> WorkOffered:
    name = request.id or _receipt(client, request)
    return WorkOffered(text=request.text, sender=request.sender, question=request.question, id=name)


def _context_report(request: int, state: State, info: r.SessionInfo) -> r.ContextReport:
    return r.ContextReport(
        request=request,
        window=state.model.context_window if state.model else 0,
        budget=compaction.budget_for(state.options, state.model) if state.options and state.model else 0,
        parts=compaction.breakdown(state.history),
        usage=state.usage,
        goal=state.goal,
        model=state.model,
        seq=state.seq,
        choice=state.choice,
        attended_mode=state.attended_mode,
        added_folders=state.options.added_folders if state.options else (),
        worktree=info.worktree,
    )
