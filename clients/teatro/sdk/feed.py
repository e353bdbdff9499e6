"""One session's events as a client receives them: in order, with no gap and no repeat. It does no I/O."""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from teatro_core.messages import events as e
from teatro_core.messages.requests import Page
from teatro_core.messages.tasks import Grant

MAX_QUEUE_LENGTH = 5_000
MAX_QUEUED_FOR_OUTPUT = 500  # A reader who is further behind does without the live output of commands.
KEPT_STREAMS = 256
_ONCE = (e.Presence, e.WorkOffered, e.JobEnded)  # No catching up would bring these again.


class Feed:
    """While `behind`, live events are of no use, and the rest must come from the journal.

    `running`, `ends` (by task) and `pending` (open approvals and questions) stand as of the last event received.
    To know them, a feed that joins in the middle of a task reads the earlier events too, but does not queue them.
    The first `skipped` events were not asked for.
    """

    def __init__(self, page: Page, follow: bool, boot: str, attendee: e.Attendee) -> None:
        self.project, self.ref, self.info = page.project, page.session, page.info
        self.follow, self.attendee = follow, attendee
        is_midway = page.info.is_live and not (page.events and isinstance(page.events[0], e.TaskStarted))
        self.seq = 0 if follow and is_midway else page.after
        self.behind = False
        self.queue: deque[e.Event] = deque()
        self.running: e.TaskStarted | None = None
        self.ends: dict[str, e.TaskTerminated] = {}
        self.pending: dict[str, e.Prompt] = {}
        self.first_approvals: dict[str, int] = {}  # By open call, the `seq` of its first `decision_required`.
        self.boot = boot  # the supervisor under which the running task was first seen
        self.grants: dict[str, Grant] = {}  # of the task that this client started
        self.output_schemas: dict[str, object] = {}  # by task, as this client gave them
        self.skipped = page.after
        self.jobs: tuple[e.Job, ...] = ()
        self._streams: dict[str, int] = {}  # Each command's output has come up to this byte.
        self._offers: set[str] = set()  # The kernel repeats an offer that may have been lost.
        self._attempt = ""
        self._lengths: dict[type, int] = {}

    def take_page(self, page: Page) -> None:
        self.info, self.behind = page.info, page.after > self.seq
        self._take(() if self.behind else page.events)
        self.behind = self.behind or page.more
        if self.jobs and not (self.behind or any(isinstance(event, e.Jobs) for event in page.events)):
            self._take([e.Jobs(jobs=())])  # They went while this client was away.

    def take_live(self, events: Iterable[e.Event]) -> None:
        if len(self.queue) > MAX_QUEUE_LENGTH:
            self.behind = True
        self._take([x for x in events if isinstance(x, _ONCE)] if self.behind else events)

    def _take(self, events: Iterable[e.Event]) -> None:
        for event in events:
            if isinstance(event, e.Journaled):
                if event.seq > self.seq + 1:
                    self.behind = True
                elif event.seq > self.seq or not event.seq:  # 0 marks an end that the journal could not store
                    self._take_journaled(event)
            elif isinstance(event, e.Delta):
                self._take_delta(event)
            elif isinstance(event, e.CommandOutput):
                self._take_output(event)
            elif isinstance(event, e.WorkOffered) and event.id:
                if event.id not in self._offers:
                    self._offers.add(event.id)
                    self.queue.append(event)
            else:
                self.jobs = event.jobs if isinstance(event, e.Jobs) else self.jobs
                self.queue.append(event)
            if self.behind:
                return

    def _take_journaled(self, event: e.JournaledEvent) -> None:
        self.seq = event.seq or self.seq
        if not 0 < event.seq <= self.skipped:
            self.queue.append(event)
        match event:
            case e.ToolStarted() | e.AssistantComplete():  # These are most events, and need try no other pattern.
                pass
            case _ if isinstance(event, e.PromptEnd):
                self.pending.pop(event.call_id, None)
                if isinstance(event, e.ToolResult):
                    self.first_approvals.pop(event.call_id, None)
            case e.DecisionRequired() | e.AskUser():
                self.pending[event.call_id] = event
                if isinstance(event, e.DecisionRequired):
                    self.first_approvals.setdefault(event.call_id, event.seq)
            case e.TaskStarted():
                self.running = event
            case e.TaskTerminated():
                self.running, self.ends[event.task] = None, event
                self.pending.clear()
                self.grants.pop(event.task, None)

    def _take_output(self, piece: e.CommandOutput) -> None:
        if piece.end > self._streams.get(piece.stream, 0) and len(self.queue) < MAX_QUEUED_FOR_OUTPUT:
            self._streams.pop(piece.stream, None)
            self._streams[piece.stream] = piece.end
            if len(self._streams) > KEPT_STREAMS:
                del self._streams[next(iter(self._streams))]
            self.queue.append(piece)

    def _take_delta(self, delta: e.Delta) -> None:
        if delta.attempt != self._attempt:
            self._attempt, self._lengths = delta.attempt, {}
        length = self._lengths.get(type(delta), 0)
        if delta.offset > length:
            self.behind = True
        elif text := delta.text[length - delta.offset :]:
            self._lengths[type(delta)] = length + len(text)
            self.queue.append(replace(delta, offset=length, text=text))
