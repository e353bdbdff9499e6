"""Runs ripgrep and git for one call, and ends them with it."""

import asyncio
import os
import subprocess
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeVar

from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import program_outside

T = TypeVar("T")

_PASSED_ON = (b"HOME", b"XDG_CONFIG_HOME", b"GIT_CONFIG_GLOBAL")  # they locate the user's ignore file


class ProgramError(Exception):
    """A program ended with a status that means an error. The message is the end of its complaints."""


class KilledError(ProgramError):
    """A signal from outside ended the program, so nothing was wrong with what it was asked."""


class Programs:
    """Used from the call's thread; only `stop` comes from outside."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        self._stopped = False

    def find(self, name: str) -> str | None:
        search_path = os.fsdecode(self._workspace.environment.get(b"PATH", b""))
        return program_outside(name, search_path, self._workspace.options.project)

    def output(
        self, command: list[str], folder: str, variables: dict[bytes, bytes], given: bytes = b""
    ) -> Generator[bytes, None, None]:
        """A program's output as it comes. Closing the generator kills it. Status 1 means only that nothing matched.

        `given` is its input, which it must read before it prints much.
        """
        inherited = {name: value for name, value in self._workspace.environment.items() if name in _PASSED_ON}
        with self._lock:
            self.check()
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=inherited | variables,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            self._running.append(process)
        assert process.stdin and process.stdout and process.stderr
        complaints = b""
        with process:
            try:
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.write(given)
                for descriptor, chunk in _read_both(process.stdout.fileno(), process.stderr.fileno()):
                    if descriptor == process.stdout.fileno():
                        yield chunk
                    else:
                        complaints = (complaints + chunk)[-1000:]
                process.wait()
            finally:
                process.kill()
        self.check()
        if process.returncode < 0:
            raise KilledError(f"{os.path.basename(command[0])} was killed by signal {-process.returncode}")
        if process.returncode not in (0, 1):
            raise ProgramError(complaints.decode(errors="replace").strip())

    def check(self) -> None:
        if self._stopped:
            raise asyncio.CancelledError

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                process.kill()


def _read_both(*descriptors: int) -> Generator[tuple[int, bytes], None, None]:
    from selectors import EVENT_READ, PollSelector

    with PollSelector() as selector:
        for descriptor in descriptors:
            selector.register(descriptor, EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                if chunk := os.read(key.fd, 1 << 16):
                    yield key.fd, chunk
                else:
                    selector.unregister(key.fd)


async def with_programs(work: Callable[[Programs], T], workspace: Workspace) -> T:
    """Does blocking work in a thread. Cancelling it kills the programs that it started."""
    programs = Programs(workspace)
    try:
        return await asyncio.to_thread(work, programs)
    finally:
        programs.stop()
