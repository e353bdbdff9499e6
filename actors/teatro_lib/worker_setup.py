"""What `teatro worker` hands to the process that it becomes, through a pipe and so out of other programs' sight."""

import msgspec

from teatro_core.transport.curve import Credentials

MODULE = "teatro_actors.executor.remote"  # named, not imported, because no client depends on an actor


class WorkerSetup(msgspec.Struct, frozen=True):
    """`private` are the real paths on this machine that hold credentials, besides the usual ones."""

    credentials: Credentials
    labels: tuple[str, ...]
    capacity: int
    root: str
    private: tuple[str, ...]
