"""Starts, watches and ends processes, which is where operating systems differ."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import resource
import sys
import threading
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from teatro_lib.processes import end_processes, is_alive

if TYPE_CHECKING:
    import psutil

MARKER = "TEATRO_COMMAND"  # every process of a command inherits it, wherever it moves
GRACE_SECONDS = 0.3
LOCKS_LIMIT = 10  # RLIMIT_LOCKS, which Linux has not enforced since 2.4
MAX_TAGS = 10_000

# The start is random, so that no two executors use the same numbers.
_tags = itertools.count(2**62 + int.from_bytes(os.urandom(7)))
_tagged_markers: dict[int, str] = {}


def tagging_line(marker: str) -> bytes:
    """Returns a line that marks a shell a second way: by a number in an unused limit, which descendants inherit.

    A daemon such as Redis leaves its parent and session, and writes its title over its environment.
    """
    if sys.platform != "linux":
        return b""
    number = next(_tags)
    _tagged_markers[number] = marker
    _tagged_markers.pop(number - MAX_TAGS, None)
    return b"builtin ulimit -x %d 2>/dev/null" % number


def _tagged_marker(pid: int) -> str:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return _tagged_markers.get(resource.prlimit(pid, LOCKS_LIMIT)[1], "")
    return ""


def keep_descriptors_private() -> None:
    """What this process inherited, such as the supervisor's lifeline, must not reach a command."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
                os.set_inheritable(descriptor, False)


def widen(pipe: int) -> bool:
    """Lets a command that prints a lot run ahead of its reader. Returns whether it can."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # the user's pipes are at their limit
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
            return True
    return False


def on_exit(pid: int, callback: Callable[[int], None]) -> None:
    """Reaps a child, and calls back on the loop with its status as a shell would give it."""
    loop = asyncio.get_running_loop()

    def reap() -> int:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return code if code >= 0 else 128 - code

    def exited(watch: int) -> None:
        loop.remove_reader(watch)
        os.close(watch)
        callback(reap())

    def wait() -> None:
        status = reap()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(callback, status)

    if hasattr(os, "pidfd_open"):  # only on Linux, and not in every build of Python
        with contextlib.suppress(OSError):  # kernels before 5.3
            watch = os.pidfd_open(pid)
            loop.add_reader(watch, exited, watch)
            return
    threading.Thread(target=wait, daemon=True).start()


def end_all(is_marked: Callable[[str], bool], sessions: Collection[int] = ()) -> None:
    """Ends the processes that carry a marker or are in one of `sessions`, and their descendants. It blocks."""
    find = partial(_find, is_marked, sessions)
    end_processes(find(), grace=GRACE_SECONDS, find_more=find)


def _find(is_marked: Callable[[str], bool], sessions: Collection[int]) -> "list[psutil.Process]":
    """Parents come first: a shell that saw its child end before its own turn would go on with its line."""
    import psutil

    found: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if os.getsid(pid) in sessions or is_marked(_tagged_marker(pid) or process.environ().get(MARKER, "")):
                found.append(process)
    parents = {child.pid: parent for parent, brood in children.items() for child in brood}
    for process in found:
        found += children.pop(process.pid, [])
    pids = {process.pid for process in found}

    def depth(process: psutil.Process) -> int:
        pid, count = process.pid, 0
        while (pid := parents[pid]) in pids and count < len(pids):
            count += 1
        return count

    return [process for process in sorted(set(found), key=depth) if process.pid != os.getpid() and is_alive(process)]
