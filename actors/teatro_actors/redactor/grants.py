"""Tasks' environments and keys, kept in memory that the supervisor owns, so that they outlive the redactor."""

import os

import msgspec

from teatro_core.messages.base import encode
from teatro_core.messages.tasks import Grant, GrantHandle, TaskOptions
from teatro_core.runtime.errors import UsageError

SLOT_BYTES = 16 * 2**20  # the file is sparse, so only what is written takes memory
_HEADER_BYTES = 4


class Held(msgspec.Struct, frozen=True):
    """`exports` are the variables that the task's commands have changed."""

    handle: GrantHandle
    options: TaskOptions
    grant: Grant
    exports: dict[bytes, bytes | None] = {}


class GrantStore:
    """A record's length is written last and wiped first, so a kill at any moment leaves whole records only."""

    def __init__(self, descriptor: int) -> None:
        self.held: dict[str, Held] = {}
        self._descriptor = descriptor
        self._places: dict[str, tuple[int, int]] = {}  # offset and length
        for offset in range(0, os.fstat(descriptor).st_size, SLOT_BYTES):
            if length := int.from_bytes(os.pread(descriptor, _HEADER_BYTES, offset), "big"):
                held = msgspec.msgpack.decode(os.pread(descriptor, length, offset + _HEADER_BYTES), type=Held)
                self._replace(held, offset, length)

    def put(self, held: Held) -> None:
        record = encode(held)
        if len(record) + _HEADER_BYTES > SLOT_BYTES:
            raise UsageError(
                f"The environment is past the limit of {SLOT_BYTES >> 20} MB. Unset its largest variables."
            )
        taken = {offset for offset, _ in self._places.values()}
        offset = next(slot * SLOT_BYTES for slot in range(len(taken) + 1) if slot * SLOT_BYTES not in taken)
        os.pwrite(self._descriptor, record, offset + _HEADER_BYTES)
        os.pwrite(self._descriptor, len(record).to_bytes(_HEADER_BYTES, "big"), offset)
        self._replace(held, offset, len(record))

    def drop(self, task: str) -> None:
        if self.held.pop(task, None):
            offset, length = self._places.pop(task)
            os.pwrite(self._descriptor, bytes(_HEADER_BYTES + length), offset)

    def _replace(self, held: Held, offset: int, length: int) -> None:
        self.drop(held.handle.task)
        self.held[held.handle.task], self._places[held.handle.task] = held, (offset, length)
