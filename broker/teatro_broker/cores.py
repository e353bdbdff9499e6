"""Keeps the threads that pass on a lone task's messages to one processor core. Only Linux can do that.

They work one after another, and waking the next on another core takes longer than most of them run. With several tasks
they work at the same time, and so get every core again.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping

# The executor's commands would inherit the core, so there only ZeroMQ's threads move.
MOVED_WHOLE = ("broker", "kernel", "redactor", "gateway")
ZEROMQ_THREAD = b"ZMQbg/"


class Cores:
    def __init__(self) -> None:
        self._all = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        self._placed: tuple[Mapping[str, int], bool] | None = None

    def place(self, pids: Mapping[str, int], together: bool) -> None:
        """`pids` are the processes by role."""
        if len(self._all) < 2 or (pids, together) == self._placed:
            return
        self._placed = (pids, together)
        cores = [self._all[os.getpid() % len(self._all)]] if together else self._all
        for role, pid in pids.items():
            with contextlib.suppress(OSError):  # The process has ended, and its successor is placed anew.
                for thread in map(int, os.listdir(f"/proc/{pid}/task")):
                    if role in MOVED_WHOLE or _is_zeromq(pid, thread):
                        _allow(thread, cores)

    @contextlib.contextmanager
    def all_for_children(self) -> Iterator[None]:
        """A program would inherit the one core of the thread that starts it."""
        own = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
        _allow(0, self._all)
        try:
            yield
        finally:
            _allow(0, own)


def _is_zeromq(pid: int, thread: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/comm", "rb", buffering=0) as name:
        return name.read().startswith(ZEROMQ_THREAD)
    return False


def _allow(thread: int, cores: list[int]) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The thread has ended, or a container has lost that core.
            os.sched_setaffinity(thread, cores)
