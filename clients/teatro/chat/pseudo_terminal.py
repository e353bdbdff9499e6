"""A terminal of its own for a `!` line, which is joined to the user's once the line needs keys."""

import asyncio
import contextlib
import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence

from teatro.render.terminal import terminal_size

LOOK_SECONDS = 0.1  # between looks at the window's size
MAX_LAST_READS = 64  # after the command's end, since what it left running may never stop printing


class PseudoTerminal:
    def __init__(self) -> None:
        self._ours, self._theirs = os.openpty()
        self._notices, self._notice = os.pipe()
        self._process: asyncio.subprocess.Process | None = None
        self._ending: asyncio.Future[int] | None = None
        self._last_reads = MAX_LAST_READS
        self._keys = b""  # These wait for room in the command's terminal.
        os.set_blocking(self._ours, False)
        self._fit()

    async def start(self, command: Sequence[str], folder: str, environment: dict[str, str]) -> None:
        watch = (sys.executable, "-IS", os.path.join(os.path.dirname(__file__), "terminal_watch.py"))
        self._process = await asyncio.create_subprocess_exec(
            *(*watch, str(self._notice), *command),
            cwd=folder,
            env=environment,
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            pass_fds=[self._notice],
            start_new_session=True,
        )
        self._ending = asyncio.ensure_future(self._process.wait())

    @property
    def is_wanted(self) -> bool:
        """Says whether the command has tried to read a key, or to change the terminal's modes."""
        has_changed = not termios.tcgetattr(self._theirs)[tty.LFLAG] & termios.ICANON
        return has_changed or bool(select.select([self._notices], [], [], 0)[0])

    async def read(self) -> bytes | None:
        """Returns the next output, nothing after a short while without any, or None once the command has ended."""
        assert self._ending
        loop, ready = asyncio.get_running_loop(), asyncio.get_running_loop().create_future()
        loop.add_reader(self._ours, lambda: None if ready.done() else ready.set_result(None))
        try:
            await asyncio.wait([ready, self._ending], timeout=LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            loop.remove_reader(self._ours)
        self._fit()
        self._pass_keys()
        has_ended = self._ending.done()
        self._last_reads -= has_ended
        try:
            return os.read(self._ours, 2**16) if self._last_reads > 0 else None
        except BlockingIOError:
            return None if has_ended else b""

    @contextlib.contextmanager
    def joined(self) -> Iterator[Callable[[bytes], None]]:
        """Passes every key on, and gives a function that shows output as it is."""

        def read_keys() -> None:
            with contextlib.suppress(OSError):
                self._keys += os.read(0, 4096)
            self._pass_keys()

        def write(data: bytes) -> None:
            with contextlib.suppress(OSError), open(1, "wb", closefd=False) as terminal:
                terminal.write(data)

        loop, modes = asyncio.get_running_loop(), termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        loop.add_reader(0, read_keys)
        try:
            yield write
        finally:
            loop.remove_reader(0)
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, modes)

    async def close(self) -> int:
        """Kills the command if it still runs, and returns its exit code."""
        try:
            if self._process is None:
                return 1
            with contextlib.suppress(ProcessLookupError):
                self._process.terminate()
            return await self._process.wait()
        finally:
            for descriptor in (self._ours, self._theirs, self._notices, self._notice):
                os.close(descriptor)

    def _pass_keys(self) -> None:
        if self._keys:
            with contextlib.suppress(BlockingIOError):
                self._keys = self._keys[os.write(self._ours, self._keys) :]

    def _fit(self) -> None:
        size = terminal_size(1)
        termios.tcsetwinsize(self._ours, (size.lines, size.columns))
