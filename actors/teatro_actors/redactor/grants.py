"""Tasks' environments and keys, kept in memory that the supervisor owns, so that they outlive the redactor."""

import os

import msgspec

from teatro_core.messages.base import encode
from teatro_core.runtime.errors import UsageError
from teatro_lib.running_task import RunningTask

SLOT_BYTES = 16 * 2**20  # The file is sparse, so only what is written takes memory.
_HEADER_BYTES = 4


class GrantStore:
    """A record's length is written last and wiped first, so a kill at any moment leaves whole records only."""

    def __init__(self, descriptor: int) -> None:
        self.tasks: dict[str, RunningTask] = {}
        self._descriptor = descriptor
        self._places: dict[str, tuple[int, int]] = {}  # Each is an offset and a length.
        for offset in range(0, os.fstat(descriptor).st_size, SLOT_BYTES):
            if length := int.from_bytes(os.pread(descriptor, _HEADER_BYTES, offset), "big"):
                running = msgspec.msgpack.decode(os.pread(descriptor, length, offset + _HEADER_BYTES), type=RunningTask)
                self._replace(running, offset, length)

    def put(self, running: RunningTask) -> None:
        record = encode(running)
        if len(record) + _HEADER_BYTES > SLOT_BYTES:
            raise UsageError(
                f"The environment is past the limit of {SLOT_BYTES >> 20} MB. Unset its largest variables."
            )
        taken = {offset for offset, _ in self._places.values()}
        offset = next(slot * SLOT_BYTES for slot in range(len(taken) + 1) if slot * SLOT_BYTES not in taken)
        os.pwrite(self._descriptor, record, offset + _HEADER_BYTES)
        os.pwrite(self._descriptor, len(record).to_bytes(_HEADER_BYTES, "big"), offset)
        self._replace(running, offset, len(record))

    def drop(self, task: str) -> None:
        if self.tasks.pop(task, None):
            offset, length = self._places.pop(task)
            os.pwrite(self._descriptor, bytes(_HEADER_BYTES + length), offset)

    def _replace(self, running: RunningTask, offset: int, length: int) -> None:
        self.drop(running.handle.task)
        self.tasks[running.handle.task], self._places[running.handle.task] = running, (offset, length)
