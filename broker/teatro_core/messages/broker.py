"""Between any peer and the broker. `Envelope`, `Identify`, `Hello` and `Refused` are the same in every version."""

from msgspec import Struct

from teatro_core.messages.base import Message, Record, Role

PROTOCOL_VERSION = 2
MAX_MESSAGE_SIZE = 128 * 2**20


class Envelope(Struct, frozen=True, array_like=True):
    """One frame. `peers` holds the recipients on the way to the broker, and the sender on the way from it."""

    peers: tuple[str, ...]
    body: memoryview


class Identify(Message, frozen=True):
    """The broker's greeting to each new connection."""


class Hello(Message, frozen=True, kw_only=True):
    """A peer asks to be admitted. An actor's `name` is its role; a client's is `client:` and a random word.

    A peer on another machine is known by its key. Its `token` is a secret of this one process, and its name is its
    role and a digest of both, which the broker checks. `labels`, `capacity` and `machine` describe a worker.
    """

    role: Role
    name: str
    token: str
    pid: int
    protocol: int
    fingerprint: str
    labels: tuple[str, ...] = ()
    capacity: int = 0
    machine: str = ""


class Refused(Message, frozen=True, kw_only=True):
    """The peer is not admitted. With `stale`, this broker is of another version and exits when its tasks end."""

    reason: str
    stale: bool = False
    unknown_key: bool = False


class Ready(Message, frozen=True, kw_only=True):
    """All actors are present, and earlier messages may have been lost: send again whatever awaits an answer.

    `boot` changes with the supervisor. With `stale`, the broker runs other code than this client and takes no new
    task from it.
    """

    boot: str
    stale: bool = False


class GiveWay(Message, frozen=True):
    """Asks the broker to exit once no task runs, for a client with newer code or wider process limits."""


class Ping(Message, frozen=True):
    """Sent to all but actors each second, to learn whether their connection still stands."""


class Pong(Message, frozen=True):
    """The answer to a `Ping` from another machine. Any message renews the sender's lease."""


class Goodbye(Message, frozen=True):
    """The worker whose `Hello` had this `token` has ended, so the broker need not wait for its lease to end."""

    token: str


class Revoked(Message, frozen=True):
    """Tells the kernel and the relays the ids of all revoked clients, whose tasks and commands must end."""

    peers: frozenset[str]


class Left(Message, frozen=True):
    """Tells the kernel and the redactor that a client is gone, or a remote command that its relay is not there."""

    client: str


class Busy(Message, frozen=True):
    """The kernel says whether any task runs, which keeps the broker from exiting. Relays get it each second."""

    busy: bool
    several: bool = False


class ListProcesses(Message, frozen=True):
    """Asks the broker who is connected."""

    request: int = 0


class Process(Record, frozen=True, kw_only=True):
    role: str
    pid: int
    started: float


class Processes(Message, frozen=True, kw_only=True):
    """The answer to `ListProcesses`."""

    request: int
    processes: tuple[Process, ...]


class WorkerInfo(Record, frozen=True, kw_only=True):
    """`admitted` changes whenever messages to or from the worker may have been lost. It then gets a `Ready`."""

    name: str
    labels: tuple[str, ...]
    capacity: int
    machine: str = ""
    admitted: float = 0


class Workers(Message, frozen=True, kw_only=True):
    """Tells the redactor who is there, after each `Ready` and each change.

    Without `complete` the broker has just started, and a worker that is missing may be on its way back.
    """

    workers: tuple[WorkerInfo, ...]
    complete: bool = True


class Load(Message, frozen=True, kw_only=True):
    """The redactor reports how much work waits for a worker, and how many calls run on each, by its name."""

    queued: int = 0
    running: dict[str, int] = {}


class ListWorkers(Message, frozen=True):
    """A client asks the broker for the workers and their load.

    `held_back` tasks of its own wait for a free worker. They count as queued for a few seconds, or until it asks again.
    """

    request: int = 0
    held_back: int = 0


class WorkerList(Message, frozen=True, kw_only=True):
    """The answer to `ListWorkers`. `complete` is as in `Workers`."""

    request: int
    workers: tuple[WorkerInfo, ...]
    load: Load
    complete: bool = True


class Enrol(Message, frozen=True, kw_only=True):
    """Asks the broker, over a ticket's connection, to put this public key, in hex, on the allow-list."""

    key: str
    machine: str


class Enrolled(Message, frozen=True):
    """The answer to `Enrol`."""


class OpenRelay(Message, frozen=True):
    """A remote command asks for the process that will run it on this machine."""


class Reload(Message, frozen=True):
    """A client has changed where the broker listens or whom it admits, or wants to know."""

    request: int = 0


class Reloaded(Message, frozen=True, kw_only=True):
    """The answer to `Reload`: the addresses that are bound, and the key of each peer that is connected."""

    request: int
    address: str
    metrics: str
    problem: str
    connected: tuple[str, ...]
