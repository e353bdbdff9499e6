"""The type of a tool that the kernel answers itself. Such a tool touches nothing, and only returns events."""

from collections.abc import Callable, Mapping
from typing import Generic

from msgspec import Struct

from teatro_core.messages.events import JournaledEvent, PlanUpdated, ToolResult
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec, Trait
from teatro_lib.toolkit.spec import A


class Context(Struct, frozen=True):
    call: ToolCall
    options: TaskOptions
    usable: Mapping[str, ToolSpec]
    plan: PlanUpdated | None
    has_failed_call: bool = False  # Another call of the same reply has failed.

    def result(self, text: str, error: bool = False) -> ToolResult:
        return ToolResult(call_id=self.call.id, tool_name=self.call.name, content=text, error=error)


class OwnTool(Struct, Generic[A], frozen=True):
    arguments: type[A]
    run: Callable[[A, Context], list[JournaledEvent]]
    traits: tuple[Trait, ...] = ()
