"""Tool hosts besides the executor. They start when a task names them, and talk only to the redactor."""

from teatro_core.messages.base import Message, Record
from teatro_core.messages.sandbox import ConnectionAnswer
from teatro_core.messages.tools import ToolSpec

AT_HOME = "home"  # as a label, it stands for no worker
CALLER = "client:"  # A host whose address begins so is a program that offers its own functions.
KEPT_DAYS = 30  # How long work that was not merged stays on disk, once the user has been told of it.


class HostUse(Record, frozen=True, kw_only=True):
    """A host that a task uses. `tools` are those known beforehand, and `note` tells the model of the others."""

    address: str
    note: str = ""
    tools: tuple[ToolSpec, ...] = ()

    @property
    def is_caller(self) -> bool:
        return self.address.startswith(CALLER)


class OfferTools(Message, frozen=True, kw_only=True):
    """A host answers each `TaskContext` so, and again when its tools change. The redactor sets `address`.

    Until an offer is `settled`, a call of an unknown tool waits. A new `note` reaches the model with the next results.
    """

    task: str
    host: str
    tools: tuple[ToolSpec, ...]
    settled: bool = True
    note: str = ""
    address: str = ""


class CallerReady(Message, frozen=True):
    """A program that offers functions sends this after each `Ready`. The redactor then repeats its open calls."""


class HostNotice(Message, frozen=True, kw_only=True):
    """A line for the user, such as a call's progress."""

    task: str
    text: str


class MaskEvent(Message, frozen=True, kw_only=True):
    """A channel's event, as JSON. The redactor sends it back with its secrets masked, and only then is it stored."""

    project: str
    server: str
    event: str
    params: str


class HostCall(Message, frozen=True, kw_only=True):
    """Tells the executor that another host's call is about to run or, with `has_ended`, is over.

    The executor looks at the project for the task's checkpoint, and sends this back with any `notices` for the user.
    The redactor holds the call, or its result, until then.
    """

    session: str
    task: str
    call_id: str
    has_ended: bool = False
    notices: tuple[str, ...] = ()


class HostQuestion(Message, frozen=True, kw_only=True):
    """A running call asks the user. `question` is the host's id for it, and a repeat is asked only once.

    With a `scope`, such as `host example.org:443`, it asks whether a command may make a connection.
    """

    task: str
    call_id: str
    question: str
    text: str
    options: tuple[str, ...] = ()
    scope: str = ""


class HostAnswer(Message, frozen=True, kw_only=True):
    """The user's answer, which is null when nobody is there. A question with a scope gets `connection` instead."""

    address: str
    task: str
    question: str
    text: str | None
    connection: ConnectionAnswer | None = None


class Site(Record, frozen=True, kw_only=True):
    """Where on a worker a task runs, in real paths there, and what the gate must know of that machine."""

    worker: str
    machine: str
    project: str
    folder: str
    sandbox: str = ""
    user_home: str = ""
    private: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    git_program: str = ""


def short_name(worker: str) -> str:
    """Shortens a worker's name to the form that users see and type."""
    return worker.removeprefix("worker:")[:8]


class Sync(Message, frozen=True, kw_only=True):
    """With `place`, finds a task a worker with `label`, `worker` if it is fit. Otherwise it exchanges files with that.

    A task that is placed works in the copy of the session `beside`, if that is there and idle.
    With `collect`, what its session's jobs changed on `worker` since the last task comes home first. Later,
    `collect` brings its changes home, `refresh` sends it those made at home, and `stop` first ends the task's
    processes there. The answer has the same `mark`. `edit` is a call that is sent next: if it runs at once, the `Sync`
    after its result takes the place of this one, so that a row of edits goes home together.
    `writable` are the paths in the project that the worker may change, or null for any that a command could.
    """

    session: str
    task: str
    mark: int
    worker: str
    place: bool = False
    collect: bool = False
    refresh: bool = False
    stop: bool = False
    edit: str = ""
    label: str = ""
    beside: str = ""
    writable: tuple[str, ...] | None = None


class Synced(Message, frozen=True, kw_only=True):
    """`trouble` tells of changes that did not come home. With a `failure`, the task cannot go on."""

    task: str
    mark: int
    site: Site | None = None
    trouble: str = ""
    failure: str = ""


class WorkerGone(Message, frozen=True, kw_only=True):
    """A task's worker is gone. `sent` are the calls of this turn that it was given, or null if that is not known."""

    task: str
    worker: str
    sent: tuple[str, ...] | None = None


class WorkerParcel(Message, frozen=True):
    """Holds one of the messages in `workers`, which are loaded only where a worker is in use."""

    body: bytes
