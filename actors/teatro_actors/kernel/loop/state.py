"""A session's state, which `fold` builds from its events."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.history.transcript import Transcript
from teatro_actors.kernel.loop.progress import Progress
from teatro_core.messages import events as e
from teatro_core.messages.hosts import Site
from teatro_core.messages.model import Model, Prefix, ToolCall, Usage
from teatro_core.messages.policy import Mode
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Inspection, Trait

WORKER_NOTE = "worker"  # Under this key, `State.host_notes` says that a lost worker was replaced.

TaskPhase = Literal[
    "thinking",  # The model's next reply is due.
    "summarising",  # The model is writing a summary for compaction.
    "calling",  # Some calls have no result yet, or the reply that made them still streams.
    "paused",  # A limit was reached, and the user decides whether to go on.
    "waiting",  # The model has answered, and a subagent in the background will wake it.
    "answered",  # The model has finished. Staged changes, checks and hooks may still send it back.
    "ending",  # The task is over once its worker's last changes have come home.
]
CallPhase = Literal[
    "checking",  # It waits for its turn, its inspection, the hooks and the gate.
    "asking",  # It waits for the user's approval or answer.
    "approved",  # The user has allowed it, and it is about to start.
    "running",  # A host or a subagent has it.
    "describing",  # The vision model is putting its picture into words.
]


class PendingCall(Struct, frozen=True):
    """A call that has no result yet. `inspection` alone is not journaled, since it can be asked for again."""

    call: ToolCall
    inspection: Inspection | None = None
    asked: e.DecisionRequired | e.AskUser | None = None
    approved: bool = False
    started: e.ToolStarted | None = None
    offer: e.CallOffered | None = None
    internal: e.ErrandBegun | None = None
    question: e.HostAsked | None = None
    answer: e.HostAnswered | None = None
    picture: e.PictureTaken | None = None
    subagent: str = ""
    is_normalised: bool = False
    report: e.SubagentFinished | None = None

    @property
    def phase(self) -> CallPhase:
        if self.started:
            return "describing" if self.picture else "running"
        if self.asked:
            return "approved" if self.approved else "asking"
        return "checking"

    def has_trait(self, trait: Trait) -> bool:
        """A call has its tool's traits once it has started."""
        return self.started is not None and trait in self.started.traits

    @property
    def is_on_offer(self) -> bool:
        """Whether its worker has yet to say if it began the call."""
        return bool(self.offer and self.offer.started == self.started)

    def result(self, text: str, error: bool = True, denial: e.Denial | None = None) -> e.ToolResult:
        call, is_internal = self.call, bool(self.internal)
        return e.ToolResult(
            call_id=call.id, tool_name=call.name, content=text, error=error, errand=is_internal, denial=denial
        )


class Delegation(Struct, frozen=True, kw_only=True):
    """A call that a subagent carries out as `task`. In the background, it outlasts the call's result."""

    call: ToolCall
    task: str
    checkout: str = ""
    prompt: str = ""
    picture: e.PictureTaken | None = None
    is_started: bool = False
    report: e.SubagentFinished | None = None
    is_due: bool = False  # The report can reach the model without cutting off a request.


class OpenReply(Struct, frozen=True):
    """A reply that still streams, and whose first calls have come. `kept` is what stands if no more of it does."""

    request: str
    kept: e.AssistantComplete


class WorkerState(Struct, frozen=True):
    """A task's time on workers. Files must be exchanged while `synced_seq` is below `required_seq`."""

    site: Site | None = None
    was_placed: bool = False
    required_seq: int = 0
    synced_seq: int = 0
    home_changed_seq: int = 0  # At this event a call may last have changed files at home.
    changed_seq: int = 0  # At this event one may last have done so on the worker.
    may_write: bool = False  # Until this is set, no call counts as a change on the worker.
    has_staged: bool = False
    trouble: str = ""  # It tells why some of this worker's changes have not come home.
    lost_troubles: tuple[str, ...] = ()  # They tell the same of workers that were lost.
    unreported_trouble: str = ""  # This one is dropped once the model has been asked to check its changes.
    ending: e.TaskTerminated | None = None  # This end waits for the worker's last changes.


class Task(Struct, frozen=True):
    """A running task."""

    id: str
    options: TaskOptions
    began: float
    turn: int = 0  # This is the `seq` of the latest reply's first event.
    open_reply: OpenReply | None = None
    abandoned_request: str = ""  # The user's message cut its reply off, and its usage has yet to be counted.
    open_calls: tuple[PendingCall, ...] = ()
    queued: tuple[e.InputQueued, ...] = ()  # The user said these while the task ran.
    final: str | None = None  # This is the answer, once there is one.
    cut_short: bool = False
    last_text: str = ""
    empty_replies: int = 0
    blocked: tuple[str, ...] = ()
    blocked_commands: dict[str, str] = {}  # By command. Each failed after a refused connection.
    usage: Usage = Usage()
    reply_count: int = 0
    call_count: int = 0
    reminders: tuple[str, ...] = ()
    internal_results: dict[tuple[e.InternalCallKind, str], e.ToolResult] = {}
    pause: e.AskUser | None = None
    ceilings: dict[str, float | None] = {}
    progress: Progress = Progress()
    overflow: str = ""  # The provider said this of a request that was too long.
    overflows: int = 0
    summarising: bool = False
    focus: str = ""  # The user wants the summary to keep this.
    failed_tools: frozenset[str] = frozenset()  # Their latest calls failed, and nothing was edited since.
    sent_back: int = 0  # It counts the answers that were not accepted.
    misfits: int = 0  # It counts those that went back because they did not fit the output schema.
    deferred_reminders: tuple[str, ...] = ()  # These wait for the next reply, so that no request is cancelled.
    repairs: tuple[int, ...] = ()  # It holds `call_count` at each answer that the checks sent back.
    notices: tuple[str, ...] = ()  # The user was told these after the answer.
    has_failed_call: bool = False  # One of the latest reply's calls failed.
    not_started: tuple[str, ...] = ()  # These calls since that reply were refused or declined.
    worker: WorkerState = WorkerState()
    background: tuple[Delegation, ...] = ()
    opening_calls: tuple[ToolCall, ...] = ()  # The model has yet to get their results.

    @property
    def phase(self) -> TaskPhase:
        if self.worker.ending:
            return "ending"
        if self.open_calls or self.open_reply:
            return "calling"
        if self.pause:
            return "paused"
        if self.summarising:
            return "summarising"
        if self.background and self.final is not None and not self.cut_short:
            return "waiting"
        return "answered" if self.cut_short or self.final is not None else "thinking"

    @property
    def prompt(self) -> e.Prompt | None:
        """Returns the first approval or question that waits for the user."""
        asking = (pending for pending in self.open_calls if pending.phase == "asking" or pending.question)
        return next((pending.asked for pending in asking if pending.asked), self.pause)

    def result_of(self, kind: e.InternalCallKind, subject: str = "") -> e.ToolResult | None:
        """Returns the result of an internal call that was made since the latest reply."""
        return self.internal_results.get((kind, subject))

    def open_call(self, call_id: str) -> PendingCall | None:
        return next((pending for pending in self.open_calls if pending.call.id == call_id), None)


class State(Struct, frozen=True):
    """All that the loop knows of a session."""

    seq: int = 0
    task: Task | None = None
    history: Transcript = Transcript()
    model: Model | None = None
    prefix: Prefix | None = None
    last_input_seq: int = 0  # This event was the last to change what the model is sent.
    last_reply_seq: int = 0
    context: str = ""
    start_folder: str = ""
    folder: str = ""
    granted: frozenset[str] = frozenset()
    exported: frozenset[str] = frozenset()
    plan: e.PlanUpdated | None = None
    goal: str = ""
    host_notes: dict[str, str] = {}
    options: TaskOptions | None = None  # They belong to the latest task.
    usage: Usage = Usage()
    ceilings: dict[str, float | None] = {}
    last_end: e.TaskTerminated | None = None
    last_worker: str = ""  # The next task prefers it.
    changed_on: str = ""  # On this worker a call may have changed files, or left a job that does.
    writable_there: tuple[str, ...] | None = ()  # Calls on `last_worker` could change these paths. None is any.
    choice: e.ChoiceMade | None = None
    attended_mode: Mode = "agent"
    unread: tuple[e.InputQueued, ...] = ()  # The last task ended before it read these messages.
    recap: str = ""  # The model has yet to hear this of the last task's end.
    task_began_at: float = 0  # A direct task does not count, since it tells the model nothing.
    refused_seq: int = 0


def with_call(task: Task, call_id: str, **changes: object) -> Task:
    return replace(
        task, open_calls=tuple(replace(s, **changes) if s.call.id == call_id else s for s in task.open_calls)
    )


def add_usage(a: Usage, b: Usage) -> Usage:
    return Usage(
        prompt_tokens=a.prompt_tokens + b.prompt_tokens,
        completion_tokens=a.completion_tokens + b.completion_tokens,
        cached_tokens=a.cached_tokens + b.cached_tokens,
        cache_write_tokens=a.cache_write_tokens + b.cache_write_tokens,
        cost_usd=None if a.cost_usd is None and b.cost_usd is None else (a.cost_usd or 0) + (b.cost_usd or 0),
    )
