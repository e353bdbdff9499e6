"""Defines what `teatro worker` passes to the worker's process, through a pipe that other programs cannot see."""

import msgspec

from teatro_core.transport.curve import Credentials

MODULE = "teatro_actors.executor.worker"  # named, not imported, because no client depends on an actor


class WorkerSetup(msgspec.Struct, frozen=True):
    """`private` are the real paths on this machine that hold credentials, besides the usual ones."""

    credentials: Credentials
    labels: tuple[str, ...]
    capacity: int
    root: str
    private: tuple[str, ...]
