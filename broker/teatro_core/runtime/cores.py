"""Sets the processor cores on which a thread may run. Only Linux can do that."""

import contextlib
import os
import sys
from collections.abc import Iterator


def of_supervisor() -> set[int]:
    """The supervisor is never moved, so its cores are all that an actor may use."""
    return _cores_of(os.getppid())


def current() -> set[int]:
    """Returns the one core that the system last chose for this process."""
    with open("/proc/self/stat", "rb", buffering=0) as status:
        return {int(status.read().rpartition(b")")[2].split()[36])}


def allow(thread: int, cores: set[int]) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The thread has ended, or a container has lost that core.
            os.sched_setaffinity(thread, cores)


@contextlib.contextmanager
def all_for_children() -> Iterator[None]:
    """A program would inherit the one core to which the broker may be keeping the thread that starts it."""
    own = _cores_of(0)
    allow(0, own | of_supervisor())
    try:
        yield
    finally:
        allow(0, own)


def _cores_of(thread: int) -> set[int]:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.sched_getaffinity(thread)
    return set()
