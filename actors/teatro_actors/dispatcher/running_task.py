"""What the dispatcher needs to know of a task."""

from typing import Protocol

from teatro_core.messages.tasks import Grant, GrantHandle, TaskOptions


class RunningTask(Protocol):
    @property
    def handle(self) -> GrantHandle: ...
    @property
    def options(self) -> TaskOptions: ...
    @property
    def grant(self) -> Grant: ...
