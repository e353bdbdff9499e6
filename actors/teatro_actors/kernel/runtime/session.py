"""A live session: it steps the loop, journals and publishes the events, and asks for what is owed."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from teatro_actors.kernel.history import compaction
from teatro_actors.kernel.loop import calls, limits, reducer
from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.handles import RecallHistory
from teatro_actors.kernel.loop.subagents import RunSubagent
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_actors.kernel.runtime.outbox import Outbox
from teatro_actors.kernel.runtime.project_folder import ProjectFolder
from teatro_actors.kernel.store import snapshot
from teatro_actors.kernel.store.accounting import Accounting
from teatro_actors.kernel.store.journal import Journal
from teatro_actors.kernel.store.recall import recall
from teatro_core.messages import events as e
from teatro_core.messages.base import encode
from teatro_core.messages.hosts import HostAnswer, OfferTools, Sync
from teatro_core.messages.limits import Limits
from teatro_core.messages.model import AskModel, ModelDelta, ToolCall, Usage
from teatro_core.messages.requests import Published
from teatro_core.messages.tasks import EndTask, GrantHandle, TaskOptions
from teatro_core.messages.tools import CallResult, InspectCall, RunCall
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.usage import UsageLedger

MAX_RECALL_LENGTH = 50_000
Routine = e.AssistantComplete | e.ToolStarted | e.ToolResult  # no client has to act on these
Recorded = list[tuple[e.JournaledEvent, bytes]]


class Services:
    """What all sessions share. `deferred_actions` are run by the kernel after the current message."""

    def __init__(self, home: Home, fingerprint: str, outbox: Outbox) -> None:
        self.home, self.fingerprint, self.outbox, self.send = home, fingerprint, outbox, outbox.send
        self.catalogue = Catalogue()
        self.ledger = UsageLedger(home)
        self.deferred_actions: deque[tuple[Session, RunSubagent | CallResult]] = deque()
        self.spent_by_relatives: Callable[[Session], Usage] = lambda _: Usage()


class PartialReply:
    """The reply under way, kept for clients that attach in the middle of it."""

    def __init__(self, request: str = "", attempt: str = "") -> None:
        self.request, self.attempt = request, attempt
        self._pieces: dict[type[e.Delta], list[str]] = {e.AssistantThinkingDelta: [], e.AssistantContentDelta: []}
        self._lengths = dict.fromkeys(self._pieces, 0)

    def add(self, delta: ModelDelta) -> e.Delta | None:
        """The part of `delta` that is new, if it joins on."""
        kind = e.AssistantThinkingDelta if delta.reasoning else e.AssistantContentDelta
        length = self._lengths[kind]
        if not delta.offset <= length < delta.offset + len(delta.text):
            return None
        text = delta.text[length - delta.offset :]
        self._pieces[kind].append(text)
        self._lengths[kind] += len(text)
        return kind(attempt=self.attempt, offset=length, text=text)

    def so_far(self) -> list[e.Delta]:
        return [kind(attempt=self.attempt, offset=0, text="".join(each)) for kind, each in self._pieces.items() if each]


class Session:
    """`ref` names it to clients, and `key` to the other actors. Without a `grant`, its task waits."""

    def __init__(self, project: str, ref: str, journal: Journal, number: int, services: Services) -> None:
        self.project, self.ref, self.key = project, ref, session_key(project, ref)
        self.journal, self.number = journal, number
        self.state, self.transcript = snapshot.load(journal, number, services.fingerprint)
        self._snapshot_seq = self.state.seq
        self.partial = PartialReply()
        self.watchers: dict[str, e.Attendee] = {}
        self.grant: GrantHandle | None = None
        self.fresh = True
        self._client_was_suspended = False
        self._offers: dict[str, OfferTools] = {}
        self._joined: tuple[Catalogue, Catalogue] | None = None  # the shared catalogue, and this task's
        self._services, self._send = services, services.send
        self._books = Accounting(services.home, services.ledger, project, ref, self.state.model)
        self._asked: set[tuple[type, str]] = set()
        self._folder: ProjectFolder | None = None  # while a task runs
        self._gateway_has = (0, 0)  # epoch and entries
        for event in journal.events(number, self.state.seq):
            self.state = fold(self.state, event)
            self.transcript.add(event)
            self._books.follow(event)
        self._keep_snapshot()

    @property
    def is_listed(self) -> bool:
        """Whether it is one of the user's own sessions, and neither a subagent's nor kept in memory."""
        return self.ref.isdigit() and not (self.state.options and (self.state.options.parent or not self.state.model))

    def catalogue(self, options: TaskOptions | None) -> Catalogue:
        shared = self._services.catalogue
        if not (options and options.hosts):
            return shared
        if self._joined is None or self._joined[0] is not shared:
            self._joined = (shared, shared.joined(options, self._offers))
        return self._joined[1]

    def feed(self, stimulus: reducer.Stimulus) -> None:
        self.perform(self.record(stimulus))

    def record(self, stimulus: reducer.Stimulus) -> Recorded:
        """Step and journal, shrinking the history if a request is due that needs it."""
        if isinstance(stimulus, OfferTools):
            self._offers, self._joined = self._offers | {stimulus.address: stimulus}, None
        elif isinstance(stimulus, reducer.Begin):
            self._offers, self._joined = {}, None
        recorded = self._step(stimulus)
        while (task := self.state.task) and not task.summarising and reducer.request_id(self.state):
            shrinking = compaction.due(self.transcript, self.state)
            if shrinking is None and not task.overflow:
                break
            recorded += self._step(shrinking or reducer.Stop("failed", task.overflow, refused=True))
        return recorded

    def compact(self) -> None:
        task = self.state.task
        if task and (task.slots or task.summarising):
            raise UsageError("The task is in the middle of a step. Compact once its calls have ended.")
        while shrinking := compaction.due(self.transcript, self.state, by_hand=True):
            self.feed(shrinking)
            if isinstance(shrinking, e.HistoryCompacted):
                break

    def perform(self, recorded: Recorded) -> None:
        """Tell the others of events that are safely journaled."""
        if self.grant:
            self._ask()
        if self.partial.request and self.partial.request != reducer.request_id(self.state):
            self.partial = PartialReply()
        for event, _ in recorded:  # before a client, which may go straight on to read them, hears of the event
            self._books.record(event, self.catalogue(self.state.options))
        self.publish(tuple(Raw(body) for _, body in recorded), all(isinstance(x, Routine) for x, _ in recorded))
        if recorded and isinstance(end := recorded[-1][0], e.TaskTerminated):
            kill = end.status in ("cancelled", "interrupted")
            self.release(kill, None if kill else end.ts)  # what is being killed may still write
            self._keep_snapshot()

    def _keep_snapshot(self) -> None:
        if self.state.task is None and self.state.seq >= self._snapshot_seq + snapshot.EVERY:
            snapshot.save(self.journal, self.number, self._services.fingerprint, self.state, self.transcript)
            self._snapshot_seq = self.state.seq

    def _step(self, stimulus: reducer.Stimulus) -> Recorded:
        """If the journal fails, the state stays as it was."""
        services = self._services
        options = stimulus.options if isinstance(stimulus, reducer.Begin) else self.state.options
        elsewhere = limits.ExternalUsage()
        if options and options.limits != Limits():
            elsewhere = limits.ExternalUsage(services.ledger.today(), services.spent_by_relatives(self))
        if options and (isinstance(stimulus, reducer.Begin) or (self.state.task and not self._folder)):
            self._folder = ProjectFolder(options)
        why_lost = self._folder.why_lost() if self._folder else ""
        world = reducer.World(self.catalogue(options), time.time(), elsewhere, folder_lost=why_lost)
        state, events = reducer.step(self.state, stimulus, world)
        if state.task is None:
            self._folder = None
        bodies = [encode(event) for event in events]
        if events:
            self.journal.append(self.number, events, bodies)
        self.state = state
        for event in events:
            self.transcript.add(event)
        return list(zip(events, bodies, strict=True))

    def stream(self, delta: ModelDelta) -> None:
        if delta.request == reducer.request_id(self.state) and not (self.state.task and self.state.task.summarising):
            if delta.attempt != self.partial.attempt:
                self.partial = PartialReply(delta.request, delta.attempt)
            if new := self.partial.add(delta):
                self.publish((new,))

    def publish(self, events: tuple[Any, ...], may_wait: bool = False) -> None:
        if events and self.watchers:
            send = self._services.outbox.send_soon if may_wait else self._send
            send(tuple(self.watchers), Published(project=self.project, session=self.ref, events=events))

    def admit(self, client: str, attendee: e.Attendee | None) -> None:
        """With no `attendee`, a client that is already there stays as it described itself."""
        known = self.watchers.get(client)
        self.watchers[client] = attendee or known or e.Attendee()
        if self.watchers[client] != known:
            self._announce_presence()

    def dismiss(self, client: str) -> None:
        if self.watchers.pop(client, None):
            self._announce_presence()

    def awaits_suspended_client(self) -> bool:
        """Whether the client that began the task is suspended, or was when this was last asked.

        Such a client cannot come back to a restarted kernel or broker, and still counts as there.
        """
        import psutil

        was, self._client_was_suspended = self._client_was_suspended, False
        if self.grant and self.state.options and (pid := self.state.options.client_pid):
            with contextlib.suppress(psutil.Error):
                self._client_was_suspended = psutil.Process(pid).status() == psutil.STATUS_STOPPED
        return was or self._client_was_suspended

    def offer(self, work: e.WorkOffered) -> bool:
        """Returns whether a client took it."""
        takers = [client for client, attendee in self.watchers.items() if attendee.takes_work]
        if takers:
            self._send(takers[0], Published(project=self.project, session=self.ref, events=(work,)))
        return bool(takers)

    def _announce_presence(self) -> None:
        if interested := tuple(client for client, attendee in self.watchers.items() if attendee.label):
            self._send(
                interested, Published(project=self.project, session=self.ref, events=(e.Presence(self.watchers),))
            )

    def release(self, kill: bool, at: float | None = None) -> None:
        if self.grant:
            self._send(
                "redactor", EndTask(session=self.key, task=self.grant.task, stamp=self.grant.stamp, kill=kill, at=at)
            )
        self.grant = None

    def forget_requests(self) -> None:
        """What was asked may have been lost, so the next step asks for everything again."""
        self._asked.clear()
        self._gateway_has = (0, 0)

    def _ask(self) -> None:
        asked, self._asked = self._asked, set()
        for effect in reducer.pending_effects(self.state, self.key, self.catalogue(self.state.options)):
            name = (type(effect), _identity(effect))
            self._asked.add(name)
            if name in asked:
                continue
            match effect:
                case reducer.NextReply():
                    self._send("redactor", self._model_request(effect.request))
                case RunSubagent():
                    self._services.deferred_actions.append((self, effect))
                case RecallHistory():
                    most = min(
                        MAX_RECALL_LENGTH, self.state.model.context_window if self.state.model else MAX_RECALL_LENGTH
                    )
                    text, error = recall(effect.call, self.journal, self.number, most)
                    result = CallResult(session=self.key, call_id=effect.call.id, text=text, error=error)
                    self._services.deferred_actions.append((self, result))
                case InspectCall() | RunCall() if self._is_models_write(effect.call):
                    self._send("redactor", replace(effect, visible_calls=self.transcript.visible_calls()))
                case _:
                    self._send("redactor", effect)

    def _is_models_write(self, call: ToolCall) -> bool:
        spec = self.catalogue(self.state.options).specs.get(call.name)
        slot = self.state.task.slot(call.id) if self.state.task else None
        return bool(spec and spec.effect == "write" and slot and not slot.errand)

    def _model_request(self, request: str) -> AskModel:
        state, epoch, entries = self.state, self.transcript.epoch, self.transcript.entries
        assert state.task and state.model
        offset = self._gateway_has[1] if self._gateway_has[0] == epoch else 0
        self._gateway_has = (epoch, len(entries))
        prefix = None if offset else state.prefix
        return AskModel(
            session=self.key,
            task=state.task.id,
            request=request,
            model=state.model,
            epoch=epoch,
            offset=offset,
            entries=tuple(entries[offset:]),
            prefix=prefix,
        )


def _identity(effect: reducer.NextReply | calls.CallEffect | HostAnswer | Sync) -> str:
    if isinstance(effect, Sync):
        return str(effect.mark)
    if isinstance(effect, HostAnswer):
        return effect.question
    return effect.request if isinstance(effect, reducer.NextReply) else effect.call.id


def session_key(project: str, ref: str) -> str:
    return f"{project}#{ref}"
