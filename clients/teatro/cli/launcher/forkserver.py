"""The other end of `entry`: a process forked from the supervisor becomes the caller's command."""

import _socket
import contextlib
import marshal
import os
import select
import sys
import time
from collections.abc import Callable

from teatro import calling_process
from teatro.calling_process import EXIT, RUN_IT_YOURSELF, TAKEN, NeedsOwnProcess
from teatro.cli.launcher.helper_fork import HelperFork, exit_with
from teatro_core.runtime import process_limits, startup
from teatro_core.runtime.home import Home

MAX_REQUEST_SIZE = 16 * 2**20
Request = tuple[list[str], dict[bytes, bytes], str, int]  # arguments, environment, folder and umask


def prepare() -> None:
    """Load in the supervisor what every command needs, so that no fork has to."""
    from teatro.cli import app

    app.prepare()


def serve(listener: _socket.socket, lifeline: int, fingerprint: str, taken: Callable[[], None]) -> None:
    """Wait for one caller, unless `lifeline` closes first, and run its command. `taken` lets go of the supervisor."""
    from teatro.cli import app

    def plan(request: Request) -> Callable[[], int] | None:
        return app.plan(_enter(request))

    planner, home = HelperFork(plan, app.prepare), Home()
    if lifeline in select.select([listener.fileno(), lifeline], [], [])[0]:
        return
    calling_process.connection = caller = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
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
    caller.send(TAKEN + os.getpid().to_bytes(4, "big"))
    try:
        code = app.run(arguments, planner.answer)
        last_word = b"%d\n" % code if calling_process.is_released else EXIT + code.to_bytes(4, "big")
    except NeedsOwnProcess:
        last_word = RUN_IT_YOURSELF
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os.closerange(0, 3)  # whoever reads the caller's pipes need not wait for this process to end
    caller.send(last_word)


def _receive(caller: _socket.socket, token: str, fingerprint: str) -> Request | None:
    """Take on the caller's descriptors and limits, and return the rest of its request, or None to decline."""
    if sys.platform != "linux":
        raise NotImplementedError
    header, rights, _, _ = caller.recvmsg(4, _socket.CMSG_SPACE(20), _socket.MSG_CMSG_CLOEXEC)
    size = int.from_bytes(header, "big")
    if not rights or size > MAX_REQUEST_SIZE:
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
    calling_process.shared_terminal = descriptors[4] if len(descriptors) > 4 else None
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
