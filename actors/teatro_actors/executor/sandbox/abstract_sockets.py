"""Keeps a bubblewrap sandbox from abstract sockets, such as X11's, which no mount can hide. It needs Linux 6.12."""

import contextlib
import ctypes
import os
import stat
import struct
import threading
from collections.abc import Callable
from queue import SimpleQueue

from teatro_lib.sandbox_support import landlock_version

CREATE_RULESET, RESTRICT_SELF, SET_NO_NEW_PRIVILEGES = 444, 446, 38
SCOPE_ABSTRACT_SOCKETS, SCOPES_SINCE = 1, 6


def start_apart(program: str, start: Callable[[], int]) -> int:
    """Calls `start` in a thread that Landlock keeps from the abstract sockets of others. Its child inherits that."""
    if landlock_version() < SCOPES_SINCE or os.stat(program).st_mode & stat.S_ISUID:  # It would lose its rights.
        return start()
    outcome: SimpleQueue[int | Exception] = SimpleQueue()

    def parent() -> None:
        try:
            _restrict_thread()
            pid = start()
        except Exception as error:
            outcome.put(error)
            return
        outcome.put(pid)
        with contextlib.suppress(ChildProcessError):  # bubblewrap dies with the thread that started it.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)

    threading.Thread(target=parent, daemon=True).start()
    if isinstance(result := outcome.get(), Exception):
        raise result
    return result


def _restrict_thread() -> None:
    libc, zero = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong(0)
    handled = struct.pack("QQQ", 0, 0, SCOPE_ABSTRACT_SOCKETS)
    ruleset = libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    libc.prctl(SET_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero)
    has_failed = ruleset < 0 or libc.syscall(RESTRICT_SELF, ruleset, 0) < 0
    if ruleset >= 0:
        os.close(ruleset)
    if has_failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
