"""What a chaos run leaves to be judged. Events are in their JSON form, and times in seconds since 1970."""

import time
from dataclasses import dataclass, field

NEVER = float("inf")
LEASE_SECONDS = 8
SCHEDULE_SECONDS = 2  # from one run of the schedule to the next


@dataclass
class Fault:
    kind: str
    began: float
    ended: float = NEVER
    worker: int | None = None  # the number of the worker that it struck


@dataclass
class WorkerLife:
    """One process of the worker with this `number`."""

    number: int
    id: str = ""
    connected: float = NEVER
    ended: float = NEVER
    code: int | None = None
    output: str = ""

    @property
    def is_up(self):
        return bool(self.id) and self.ended == NEVER


@dataclass
class Cancellation:
    """A request to cancel the task in a session. One that was refused is never `confirmed`."""

    project: str
    session: int
    asked: float
    confirmed: float


@dataclass
class Witness:
    """One client. `goal` is the tag of the task that it started, if it started one.

    `asked` and `confirmed` are its steers, forks and cancellations, as (what, text). A client of the HTTP API
    knows its session by `number`. One of attempts has the events of each by its number, and a `result`.
    """

    project: str
    session: str
    goal: str = ""
    events: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    confirmed: list = field(default_factory=list)
    pauses: list = field(default_factory=list)
    began: float = field(default_factory=time.time)
    ended: float = NEVER
    killed: bool = False
    code: int | None = None
    stderr: str = ""
    number: int | None = None
    attempts: dict = field(default_factory=dict)
    result: dict = field(default_factory=dict)
    refusals: list = field(default_factory=list)  # the HTTP errors that it got

    @property
    def journaled(self):
        return [event for event in self.events if event.get("seq")]


@dataclass
class StoredSession:
    """`events` come from the file, and `replayed` from a client that opened the session."""

    project: str
    number: int
    name: str
    title: str
    events: list
    replayed: list
    is_subagent: bool = False

    @property
    def label(self):
        return self.name or f"session {self.number} of {self.project}"

    @property
    def is_fork(self):
        return self.title.endswith("(fork)")

    @property
    def tasks(self):
        """The events of each task."""
        starts = [place for place, event in enumerate(self.events) if event["type"] == "task_started"]
        return [self.events[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


@dataclass
class Conversation:
    """One request to the model: its conversation, its parts as JSON, and each reply's calls and results."""

    name: str
    parts: tuple
    turns: tuple


@dataclass
class Record:
    """Every planted secret holds `dye`. `written` is all that must be free of secrets, by where it was found.

    `effects` are the marks in the ledger, `files` those in projects, and `kept` those in worktrees and other copies.
    Each has them in order, by file.
    """

    dye: str
    faults: list = field(default_factory=list)
    replaced: list = field(default_factory=list)  # the aimed faults whose moment did not come
    witnesses: list = field(default_factory=list)
    sessions: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    effects: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    kept: dict = field(default_factory=dict)
    kept_on_workers: set = field(default_factory=set)  # the marks in copies that are kept as unsent
    kinds: dict = field(default_factory=dict)  # the kind of each goal's lane
    first_lines: dict = field(default_factory=dict)  # what each goal's notes began with, which holds a secret
    last_first_lines: dict = field(default_factory=dict)  # what they begin with at the end
    workers: list = field(default_factory=list)
    withheld: int = 0  # how often a worker's copy was seen to hold a stand-in for a secret
    runs: dict = field(default_factory=dict)  # the schedule's runs as the scheduler has them, by task
    cancellations: list = field(default_factory=list)
    checkouts: list = field(default_factory=list)  # the subagents' checkouts that remain
    litter: list = field(default_factory=list)  # the worktrees and branches that remain once all are discarded
    written: dict = field(default_factory=dict)
    log: str = ""
    databases: dict = field(default_factory=dict)  # what SQLite's integrity check says of each
    continued: dict = field(default_factory=dict)  # how a new task ended, in each session that was cut short
    shrunk: set = field(default_factory=set)  # the sessions whose history that task masked or compacted
    partings: dict | None = None  # how a task ended, by what became of its client
    standstills: list = field(default_factory=list)  # when the machine was too busy to run anything
    stalls: list = field(default_factory=list)
    leftovers: list = field(default_factory=list)
