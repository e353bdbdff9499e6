"""What the redactor holds for a task, and shares with the dispatcher."""

from msgspec import Struct

from teatro_core.messages.tasks import Grant, GrantHandle, TaskOptions


class RunningTask(Struct, frozen=True):
    handle: GrantHandle
    options: TaskOptions
    grant: Grant
    exports: dict[bytes, bytes | None] = {}  # The task's commands have changed these variables.
