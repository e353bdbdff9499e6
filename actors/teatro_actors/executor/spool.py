"""Output that may be too large to show, kept raw and bounded so that `recall` can bring it back."""

import contextlib
import os
import sys

from teatro_core.messages.tasks import FIRST, LAST
from teatro_core.runtime.home import Home

IN_MEMORY = 128 * 1024
IN_ALL = 256 * 2**20
MAX_FILES = 128
BLOCK = 2**20


class Spool:
    """A stream of bytes. Past `IN_MEMORY` it goes to blocks of the store's file, the last of which is a ring."""

    def __init__(self, store: "Spools", project: str) -> None:
        self.project = project
        self.size = 0
        self._store = store
        self._memory = bytearray()
        self._blocks: list[int] = []
        self._discarding = self._shelved = False

    @classmethod
    def holding(cls, store: "Spools", project: str, data: bytes, skipped: int = 0) -> "Spool":
        """`skipped` bytes, which would not have been kept, are missing after the `FIRST`."""
        spool = cls(store, project)
        spool.append(data[:FIRST])
        spool.size += skipped
        spool.append(data[FIRST:])
        return spool

    @property
    def gap(self) -> tuple[int, int]:
        """The span that was not kept, which is mostly empty."""
        if self._discarding:
            return len(self._memory), self.size
        return (FIRST, self.size - LAST) if self.size > FIRST + LAST else (self.size, self.size)

    def append(self, data: bytes) -> None:
        room = 0 if self._shelved else max(0, IN_MEMORY - self.size)
        self._memory += data[:room]
        self.size += min(room, len(data))
        rest = memoryview(data)[room:]
        try:
            while rest and not self._discarding:
                position, room = self._place(self.size)
                written = os.pwrite(self._store.file(), rest[:room], position)
                self.size += written
                rest = rest[written:]
        except OSError:  # a full disk costs the output, not the command
            self.release()
        self.size += len(rest)

    def take(self, pipe: int) -> int:
        """Move what waits in a non-blocking pipe here. Returns the count, which is 0 at the pipe's end."""
        if sys.platform == "linux" and self._blocks and self.size >= IN_MEMORY:
            position, room = self._place(self.size)
            try:
                count = os.splice(pipe, self._store.file(), room, offset_dst=position, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                raise
            except OSError:
                self.release()
            else:
                self.size += count
                return count
        data = os.read(pipe, 65536)
        self.append(data)
        return len(data)

    def read(self, start: int, end: int) -> bytes:
        """A span that lies on one side of the gap."""
        end = min(end, self.size)
        pieces = [bytes(self._memory[start:end])]
        start += len(pieces[0])
        while start < end and self._blocks:
            position, room = self._place(start)
            pieces.append(os.pread(self._store.file(), min(room, end - start), position))
            start += min(room, end - start)
        return b"".join(pieces)

    def shelve(self) -> None:
        """Move the start to the file too, if there is room for it."""
        if self._shelved or self._discarding:
            return
        with contextlib.suppress(OSError):
            if os.pwrite(self._store.file(), self._memory, self._place(0)[0]) == len(self._memory):
                self._memory, self._shelved = bytearray(), True

    def release(self) -> None:
        """Give up the blocks. Only the start remains, in memory."""
        if self._shelved:
            self._memory, self._shelved = bytearray(self.read(0, IN_MEMORY)), False
        self._discarding = True
        self._store.unused += self._blocks
        self._blocks = []

    def _place(self, offset: int) -> tuple[int, int]:
        """Where an offset of the stream lies in the file, and how many bytes follow it there."""
        index, within = divmod(offset if offset < FIRST else FIRST + (offset - FIRST) % LAST, BLOCK)
        if index == len(self._blocks):
            self._blocks.append(self._store.new_block(self))
        return self._blocks[index] * BLOCK + within, BLOCK - within


class Whole:
    """Offers bytes in memory through the methods of a spool."""

    def __init__(self, data: bytes) -> None:
        self.size = len(data)
        self.gap = (self.size, self.size)
        self._data = data

    def read(self, start: int, end: int) -> bytes:
        return self._data[start:end]


Kept = Spool | Whole


class Spools:
    """All of an executor's spools. They share one unlinked file, in which the oldest give way to new ones."""

    def __init__(self, home: Home) -> None:
        self.prefix = "out-"  # a worker has another, by which the kernel knows where to send `recall`
        self.unused = list(reversed(range(IN_ALL // BLOCK)))
        self._folder = home.run
        self._handles: dict[Spool, str] = {}
        self._file: int | None = None

    def handle(self, spool: Spool) -> str:
        """The name by which `recall` finds a spool. It cannot be guessed, since a project's sessions share them."""
        if spool not in self._handles:
            if len(self._handles) >= MAX_FILES:
                self._drop_oldest(spool)
            previous = next(reversed(self._handles), None)
            self._handles[spool] = f"{self.prefix}{os.urandom(6).hex()}"
            if previous:
                previous.shelve()
        return self._handles[spool]

    def find(self, project: str, handle: str) -> Spool | None:
        return next((s for s, name in self._handles.items() if name == handle and s.project == project), None)

    def file(self) -> int:
        if self._file is None:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            path = os.path.join(self._folder, f"output-{os.urandom(6).hex()}")
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(path)
        return self._file

    def new_block(self, spool: Spool) -> int:
        self.handle(spool)  # so that its blocks come back one day
        while not self.unused:
            self._drop_oldest(spool)
        return self.unused.pop()

    def _drop_oldest(self, but: Spool) -> None:
        oldest = next(spool for spool in self._handles if spool is not but)
        oldest.release()
        del self._handles[oldest]
