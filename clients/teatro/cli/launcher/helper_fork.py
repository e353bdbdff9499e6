"""A short-lived fork that works one thing out for a command, so that the command does not keep the memory it took.

A fork of the supervisor copies each page that it touches, and holds the copy to its end. Reading a line and the
settings touches a third of what a task's command would hold, and looking a price up many times more.
"""

import contextlib
import fcntl
import marshal
import os
import pickle
import signal
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class HelperFork(Generic[T]):
    """It is made ahead of time, and before any thread. `work` must change nothing, and what it prints is lost.

    `warm_up` runs while the question is awaited, and copies pages that `work` would have to.
    """

    def __init__(self, work: Callable[[Any], T], warm_up: Callable[[], None]) -> None:
        (asked, asking), (answered, answering), (lifeline, self._holder) = os.pipe(), os.pipe(), os.pipe()
        self._pid = os.fork()
        for descriptor in (asked, answering, lifeline) if self._pid else (asking, answered, self._holder):
            os.close(descriptor)
        if self._pid:
            self._asking, self._answered = asking, answered
            # Were it left in the supervisor's group, its end would orphan that, which hangs up on a paused group.
            os.setpgid(self._pid, self._pid)
            signal.signal(signal.SIGCHLD, self._reap)
            return
        try:
            exit_with(lifeline)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            warm_up()
            with open(asked, "rb") as question, open(answering, "wb") as answer:
                answer.write(pickle.dumps(work(marshal.loads(question.read()))))
        finally:
            os._exit(0)

    def ask(self, question: Any) -> None:
        with contextlib.suppress(BrokenPipeError), open(self._asking, "wb") as stream:
            stream.write(marshal.dumps(question))

    def answer(self) -> T | None:
        """Returns None if the work failed in any way. This ends the fork."""
        try:
            with open(self._answered, "rb") as stream:
                return pickle.load(stream)  # type: ignore[no-any-return]
        except (EOFError, pickle.UnpicklingError):
            return None
        finally:
            os.close(self._holder)

    def _reap(self, *_: object) -> None:
        """Its exit takes a millisecond, which the command does not wait for."""
        if os.waitpid(self._pid, os.WNOHANG)[0]:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def exit_with(lifeline: int) -> None:
    """Have the system kill this process, even while it is suspended, as soon as the other end of a pipe closes."""
    if sys.platform != "linux":
        raise NotImplementedError
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
