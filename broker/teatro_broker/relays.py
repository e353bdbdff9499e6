"""Starts the relay of a remote command. A relay is a client like any other, and outlives the broker."""

import contextlib
import os
import signal
import sys

from teatro_core.runtime import cores
from teatro_core.runtime.log import log
from teatro_core.runtime.system import spawn

MAX_RELAYS = 256
# Named, not imported, because the broker's package depends on no client.
COMMAND = (sys.executable, "-P", "-m", "teatro.remote.relay")


class Relays:
    """After the first remote command, a relay waits for the next: loading one takes longer than most commands."""

    def __init__(self) -> None:
        self._pids: dict[str, int] = {}
        self._spare: tuple[int, int] | None = None  # its process, and the pipe on which it awaits its name

    def start(self, name: str, peer_id: str) -> None:
        """`peer_id` is empty for a caller that came over ssh."""
        if name in self._pids or len(self._pids) >= MAX_RELAYS:
            return
        spare, self._spare = self._spare, None
        try:
            self._pids[name], pipe = spare or _spawn()
            with open(pipe, "w") as naming:
                naming.write(f"{peer_id} {name}")
        except OSError as error:  # the caller asks again
            log("broker", f"cannot start a relay: {error.strerror}")
        with contextlib.suppress(OSError):
            self._spare = _spawn()

    def reap(self) -> None:
        self._pids = {name: pid for name, pid in self._pids.items() if not os.waitpid(pid, os.WNOHANG)[0]}

    def close(self) -> None:
        if self._spare:
            os.kill(self._spare[0], signal.SIGKILL)
            os.waitpid(self._spare[0], 0)


def _spawn() -> tuple[int, int]:
    reader, writer = os.pipe()
    try:
        with cores.all_for_children():
            return spawn(COMMAND, os.environ, {0: reader}), writer
    except OSError:
        os.close(writer)
        raise
    finally:
        os.close(reader)
