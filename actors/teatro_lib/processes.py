"""Ends processes: first with a request, then by force."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

KILL_SECONDS = 0.1


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def end_processes(
    victims: "list[psutil.Process]", *, grace: float, find_more: "Callable[[], list[psutil.Process]]" = list
) -> None:
    """Blocks until they have ended. After each signal, `find_more` names those that were forked meanwhile."""
    import psutil

    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGKILL):
        if not victims:
            return
        for victim in victims:
            with contextlib.suppress(psutil.Error):
                victim.send_signal(number)
        deadline = time.monotonic() + (grace if number == signal.SIGTERM else KILL_SECONDS)
        while (victims := list(filter(is_alive, victims))) and time.monotonic() < deadline:
            time.sleep(0.005)
        victims = list(dict.fromkeys(victims + find_more()))


def is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
