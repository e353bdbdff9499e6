"""The other end of `front`: a process forked from the supervisor becomes the caller's command."""

import _socket
import contextlib
import errno
import marshal
import os
import select
import sys
import time
from collections.abc import Callable

from teatro.cli import front
from teatro.cli.aside import Aside, exit_with
from teatro_core import process_limits, startup
from teatro_core.home import Home

LARGEST_REQUEST = 16 * 2**20
Request = tuple[list[str], dict[bytes, bytes], str, int]  # arguments, environment, folder and umask

_caller: _socket.socket | None = None
_terminal: int | None = None
_has_stand_in = False


class NeedsOwnProcess(BaseException):
    """Unwinds a handed-over command, which the caller then runs itself."""


def require_own_process() -> None:
    """Call before any side effect in a command that needs the caller's controlling terminal or replaces its process."""
    if _caller is not None:
        raise NeedsOwnProcess


def release_caller(meanwhile: Callable[[], object]) -> None:
    """Call before a task starts, once nothing can need the caller's own process. One with no terminal then shrinks."""
    global _has_stand_in
    if _caller is not None and _terminal is None and not _has_stand_in and os.access("/bin/sh", os.X_OK):
        _has_stand_in = True
        _caller.send(front.STAND_BY)
        meanwhile()
        _caller.recv(1)  # it passes signals on again


def open_terminal() -> int | None:
    """The user's terminal, whatever stdin is, or None if there is none."""
    if _caller is not None:
        return _terminal
    try:
        return os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return None


def await_foreground() -> None:
    """Call before reading the terminal."""
    while _terminal is not None and not reach_foreground(_terminal):
        pass


def reach_foreground(terminal: int) -> bool:
    """The same, but False if a signal came first. Raises OSError if no shell can bring the job forward.

    Job control does not reach a handed-over command, so the caller's process stands in for it.
    """
    if _caller is None:
        failure = front.stop_while_behind(terminal)
    else:
        _caller.send(front.AWAIT_FOREGROUND)
        failure = int.from_bytes(_caller.recv(1), "big")
    if failure not in (0, errno.EINTR):
        raise OSError(failure, os.strerror(failure), "The terminal")
    return not failure


def prepare() -> None:
    """Load in the supervisor what every command needs, so that no fork has to."""
    from teatro.cli import app

    app.prepare()


def serve(listener: _socket.socket, lifeline: int, fingerprint: str, taken: Callable[[], None]) -> None:
    """Wait for one caller, unless `lifeline` closes first, and run its command. `taken` lets go of the supervisor."""
    global _caller
    from teatro.cli import app

    def plan(request: Request) -> Callable[[], int] | None:
        return app.plan(_enter(request))

    planner, home = Aside(plan, app.prepare), Home()
    if lifeline in select.select([listener.fileno(), lifeline], [], [])[0]:
        return
    _caller = caller = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    taken()
    request = _receive(caller, startup.read_token(home), fingerprint)
    if request is None:
        return
    planner.ask(request)
    arguments = _enter(request)
    sys.stdin, sys.stdout, sys.stderr = (
        open(number, mode, buffering, "utf-8", "replace", closefd=False)  # noqa: SIM115
        for number, mode, buffering in ((0, "r", -1), (1, "w", -1), (2, "w", 1))
    )
    caller.send(front.TAKEN + os.getpid().to_bytes(4, "big"))
    try:
        code = app.run(arguments, planner.answer)
        last_word = b"%d\n" % code if _has_stand_in else front.EXIT + code.to_bytes(4, "big")
    except NeedsOwnProcess:
        last_word = front.RUN_IT_YOURSELF
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os.closerange(0, 3)  # whoever reads the caller's pipes need not wait for this process to end
    caller.send(last_word)


def _receive(caller: _socket.socket, token: str, fingerprint: str) -> Request | None:
    """Take on the caller's descriptors and limits, and return the rest of its request, or None to decline."""
    global _terminal
    if sys.platform != "linux":
        raise NotImplementedError
    header, rights, _, _ = caller.recvmsg(4, _socket.CMSG_SPACE(20), _socket.MSG_CMSG_CLOEXEC)
    size = int.from_bytes(header, "big")
    if not rights or size > LARGEST_REQUEST:
        return None
    its_token, its_fingerprint, arguments, environment, folder, umask = marshal.loads(
        caller.recv(size, _socket.MSG_WAITALL)
    )
    if (its_token, its_fingerprint) != (token, fingerprint):
        return None
    credentials = caller.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    its_limits = process_limits.limits_of(int.from_bytes(credentials[:4], sys.byteorder))
    if process_limits.limits_of().is_tighter_than(its_limits):
        return None
    process_limits.take_on(its_limits)
    descriptors = memoryview(rights[0][2]).cast("i").tolist()
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    exit_with(descriptors[3])
    _terminal = descriptors[4] if len(descriptors) > 4 else None
    return arguments, environment, folder, umask


def _enter(request: Request) -> list[str]:
    """Take on the caller's folder and environment, and return its arguments."""
    arguments, environment, folder, umask = request
    os.chdir(folder)
    os.umask(umask)
    os.environb.clear()
    os.environb.update(environment)
    time.tzset()
    sys.argv = ["teatro", *arguments]
    return arguments
