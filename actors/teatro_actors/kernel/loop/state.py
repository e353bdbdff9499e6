"""A session's state, which `fold` builds from its events."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.loop.progress import Progress
from teatro_core.messages import events as e
from teatro_core.messages.hosts import Site
from teatro_core.messages.model import Model, Prefix, ToolCall, Usage
from teatro_core.messages.policy import Mode
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Inspection, Trait

WORKER_NOTE = "worker"  # The key in `State.host_notes` of the note that a lost worker was replaced.

TaskPhase = Literal[
    "thinking",  # The model's next reply is due.
    "summarising",  # The model is writing a summary for compaction.
    "calling",  # Some calls have no result yet.
    "paused",  # A limit was reached, and the user decides whether to go on.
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
    errand: e.ErrandBegun | None = None
    question: e.HostAsked | None = None
    answer: e.HostAnswered | None = None
    picture: e.PictureTaken | None = None
    subagent: str = ""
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


class WorkerState(Struct, frozen=True):
    """A task's time on workers. An exchange of files is due while `synced_seq` is below `required_seq`.

    `changed` is when a call may last have changed files on this worker, which counts once one `may_write`, and
    `stale` when one did so at home.
    `trouble` tells of this worker's changes that have not come home, and `earlier` of those of lost ones.
    `untold` is like `earlier`, but is dropped once the model has been asked to check.
    """

    site: Site | None = None
    began: bool = False
    required_seq: int = 0
    synced_seq: int = 0
    stale: int = 0
    may_write: bool = False
    changed: int = 0
    trouble: str = ""
    earlier: tuple[str, ...] = ()
    untold: str = ""
    ending: e.TaskTerminated | None = None


class Task(Struct, frozen=True):
    """`turn` is the number of the latest reply's event, and `final` the answer, once there is one.

    `errands` are the results of the kernel's own calls since that reply. `sent_back` counts the answers not accepted.
    `repairs` has the count of calls at each answer that the checks sent back, and `notices` came after the answer.
    """

    id: str
    options: TaskOptions
    began: float
    turn: int = 0
    slots: tuple[PendingCall, ...] = ()
    queued: tuple[str, ...] = ()
    final: str | None = None
    cut_short: bool = False
    last_text: str = ""
    empty_replies: int = 0
    blocked: tuple[str, ...] = ()
    usage: Usage = Usage()
    replies: int = 0
    calls: int = 0
    reminders: tuple[str, ...] = ()
    errands: dict[str, e.ToolResult] = {}
    pause: e.AskUser | None = None
    ceilings: dict[str, float | None] = {}
    progress: Progress = Progress()
    overflow: str = ""
    overflows: int = 0
    summarising: bool = False
    plan_refused: bool = False
    sent_back: int = 0
    deferred_reminders: tuple[str, ...] = ()  # reminders that wait for the next reply, so as not to call a request back
    repairs: tuple[int, ...] = ()
    notices: tuple[str, ...] = ()
    has_failed_call: bool = False  # among those of the latest reply
    not_started: tuple[str, ...] = ()  # the ids of the calls since that reply which were refused or declined
    stay: WorkerState = WorkerState()

    @property
    def phase(self) -> TaskPhase:
        if self.stay.ending:
            return "ending"
        if self.slots:
            return "calling"
        if self.pause:
            return "paused"
        if self.summarising:
            return "summarising"
        return "answered" if self.cut_short or self.final is not None else "thinking"

    def slot(self, call_id: str) -> PendingCall | None:
        return next((slot for slot in self.slots if slot.call.id == call_id), None)


class State(Struct, frozen=True):
    """`last_input_seq` is the number of the last event that changed what the model is sent."""

    seq: int = 0
    task: Task | None = None
    model: Model | None = None
    prefix: Prefix | None = None
    last_input_seq: int = 0
    last_reply_seq: int = 0
    context: str = ""
    start_folder: str = ""
    folder: str = ""
    granted: frozenset[str] = frozenset()
    exported: frozenset[str] = frozenset()
    plan: e.PlanUpdated | None = None
    goal: str = ""
    host_notes: dict[str, str] = {}
    options: TaskOptions | None = None  # of the latest task
    usage: Usage = Usage()
    ceilings: dict[str, float | None] = {}
    last_end: e.TaskTerminated | None = None
    worker: str = ""  # the latest, which the next task prefers
    changed_on: str = ""  # the worker where a call may have changed files, or left a job that does
    writable_there: tuple[str, ...] | None = ()  # The paths that calls on `worker` could change. None is any.
    choice: e.ChoiceMade | None = None
    attended_mode: Mode = "agent"
    unread: tuple[str, ...] = ()  # steers that the last task did not get to
    untold: str = ""  # what the model has yet to hear of the last task's end
    briefed_at: float = 0  # when the model's last task began
    refused: int = 0  # the number of the last `input_refused`


def with_slot(task: Task, call_id: str, **changes: object) -> Task:
    return replace(task, slots=tuple(replace(s, **changes) if s.call.id == call_id else s for s in task.slots))


def add_usage(a: Usage, b: Usage) -> Usage:
    return Usage(
        prompt_tokens=a.prompt_tokens + b.prompt_tokens,
        completion_tokens=a.completion_tokens + b.completion_tokens,
        cached_tokens=a.cached_tokens + b.cached_tokens,
        cache_write_tokens=a.cache_write_tokens + b.cache_write_tokens,
        cost_usd=None if a.cost_usd is None and b.cost_usd is None else (a.cost_usd or 0) + (b.cost_usd or 0),
    )
