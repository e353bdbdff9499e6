"""The process beside `docker run`. It carries requests to a local model, and cleans up when docker has ended."""

import os
import shutil
import socket
import threading
from contextlib import chdir, suppress
from typing import NamedTuple

from teatro.render.printing import warn


class ModelRelay(NamedTuple):
    """Connections to the socket file at `path` are passed on to the model's address."""

    path: str
    host: str
    port: int


def fork_helper(folder: str, relay: ModelRelay | None, watched: list[str]) -> None:
    """Call it just before this process becomes docker, so that signals and the exit code stay docker's own.

    `folder` is removed at the end, and the user is told which of the `watched` paths were made or replaced.
    """
    before = [_identity(path) for path in watched]
    reader, writer = os.pipe()
    with socket.socket(socket.AF_UNIX) as server:
        if relay:
            with chdir(os.path.dirname(relay.path)):  # The whole path may be too long for a socket.
                server.bind(os.path.basename(relay.path))
            server.listen()
        if os.fork():
            os.set_inheritable(writer, True)
            return
        try:
            os.setsid()
            for descriptor in (writer, 0, 1):
                os.close(descriptor)
            if relay:
                threading.Thread(target=_serve, args=(server, relay), daemon=True).start()
            os.read(reader, 1)
            shutil.rmtree(folder, ignore_errors=True)
            changed = [path for path, was in zip(watched, before, strict=True) if _identity(path) != was]
            if changed := [path for path in changed if not _set_aside(path)]:
                warn(
                    f"These were made or replaced while the container ran: {', '.join(changed)}. "
                    "They can make git or Teatro run a program, so look at them before you use either here."
                )
        finally:
            os._exit(0)


def _set_aside(path: str) -> bool:
    """Git itself never makes a `.git/commondir`, which would lead it to another config and other hooks."""
    if not path.endswith("/.git/commondir"):
        return False
    aside = f"{path}.held-{os.urandom(4).hex()}"
    try:
        os.rename(path, aside)
    except OSError:
        return False
    warn(f"The container made {path}, which can make git run a program. It was renamed to {os.path.basename(aside)}.")
    return True


def _identity(path: str) -> object:
    with suppress(OSError):
        return os.readlink(path) if os.path.islink(path) else os.lstat(path).st_ino
    return None


def _serve(server: socket.socket, relay: ModelRelay) -> None:
    while True:
        threading.Thread(target=_connect, args=(server.accept()[0], relay), daemon=True).start()


def _connect(inner: socket.socket, relay: ModelRelay) -> None:
    with inner, suppress(OSError), socket.create_connection((relay.host, relay.port)) as model:
        model.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sending = threading.Thread(target=_copy, args=(inner, model), daemon=True)
        sending.start()
        _copy(model, inner)
        sending.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)  # A cancelled request must close at the model too.
