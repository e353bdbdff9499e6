"""Turns the signals that end a command into the cancellation of its tasks."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator

from teatro.sdk.operations import Operations

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def cancel_on_signals(operations: Operations, numbers: Iterable[int] = ENDING_SIGNALS) -> Iterator[None]:
    """Enter this before a task is submitted. A signal then cancels the task, and the caller sees it end so.

    A signal that finds nothing to cancel raises KeyboardInterrupt, and so does a second one.
    """
    interrupt = operations.interrupt

    def note(*_: object) -> None:
        if interrupt.received or not interrupt.awaited:
            raise KeyboardInterrupt
        interrupt.received = True

    is_main = threading.current_thread() is threading.main_thread()
    wanted = [number for number in numbers if is_main and signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, note) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if interrupt.received and not interrupt.cancelled:
        raise KeyboardInterrupt
