"""Commands that are still running: their output, and a session's jobs. None of it is journaled or sent to a model."""

from teatro_core.messages.base import Message, Record
from teatro_core.messages.events import CommandOutput
from teatro_core.messages.tools import Excerpt, Text


class RawOutput(Message, frozen=True, kw_only=True):
    """More lines of the command that `call`, as `TURN:ID`, has started. `piece` has no text yet: that is `lines`.

    `known_secrets` are files that only teach the redactor. It therefore shows nothing of a command whose first
    piece it has not had.
    """

    session: str
    call: str
    piece: CommandOutput
    lines: Excerpt
    known_secrets: Text = ()
    is_first: bool = False
    is_last: bool = False


class LiveOutput(Message, frozen=True, kw_only=True):
    """`RawOutput`, redacted."""

    session: str
    call: str
    piece: CommandOutput


class HostedJob(Record, frozen=True, kw_only=True):
    """A job as its host knows it. The host has the command with its secrets, so only the `call` names it."""

    number: int
    call: str
    began: float
    exit_code: int | None = None
    is_stopped: bool = False
    is_reported: bool = False  # The model has heard of its end.


class HostedJobs(Message, frozen=True, kw_only=True):
    """All of a session's jobs on one host, sent on each change and after each `Ready`. The redactor sets `address`."""

    session: str
    jobs: tuple[HostedJob, ...]
    address: str = ""


class ReleaseCall(Message, frozen=True, kw_only=True):
    """Gives `call` its result now. The command that it waits for goes on as a job."""

    session: str
    address: str
    call: str


class KillJob(Message, frozen=True, kw_only=True):
    """Ends a job for the user."""

    session: str
    address: str
    job: int


ToCommand = ReleaseCall | KillJob
