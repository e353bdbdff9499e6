"""Keeps the threads that pass on a lone task's messages to one processor core.

They work one after another, and waking the next on another core takes longer than most of them run. With several tasks
they work at the same time, and so get every core again.
"""

import contextlib
import os
from collections.abc import Mapping

from teatro_core.runtime import cores

# The executor's commands would inherit the core, so there only ZeroMQ's threads move.
MOVED_WHOLE = ("broker", "kernel", "redactor", "gateway")
ZEROMQ_THREAD = b"ZMQbg/"


class SharedCore:
    def __init__(self) -> None:
        self._pids: Mapping[str, int] | None = None  # A killed broker may have left some on its core.

    def gather(self, pids: Mapping[str, int]) -> None:
        """`pids` are the processes by role."""
        if pids != self._pids and len(cores.of_supervisor()) > 1:
            self._pids = pids
            _move(pids, cores.current())

    def release(self, pids: Mapping[str, int]) -> None:
        if self._pids != {}:
            self._pids = {}
            _move(pids, cores.of_supervisor())


def _move(pids: Mapping[str, int], allowed: set[int]) -> None:
    for role, pid in pids.items():
        with contextlib.suppress(OSError):  # The process has ended, and its successor is moved anew.
            for thread in map(int, os.listdir(f"/proc/{pid}/task")):
                if role in MOVED_WHOLE or _is_zeromq(pid, thread):
                    cores.allow(thread, allowed)


def _is_zeromq(pid: int, thread: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/comm", "rb", buffering=0) as name:
        return name.read().startswith(ZEROMQ_THREAD)
    return False
