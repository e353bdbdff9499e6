"""Internal calls are those that the kernel makes for itself. They are journaled and run once, like the model's."""

from typing import get_args

import msgspec

from teatro_core.messages.events import ErrandBegun, InternalCallKind
from teatro_core.messages.hooks import HookEvent
from teatro_core.messages.model import ToolCall


def internal_call(
    kind: InternalCallKind, tool: str, /, subject: str = "", gated: bool = False, **arguments: object
) -> ErrandBegun:
    """`Task.result_of` has its result until the model's next reply. `step` gives the call its id."""
    call = ToolCall(id="", name=tool, arguments=msgspec.json.encode(arguments).decode())
    purpose = f"{kind}:{subject}" if subject else kind
    if kind in get_args(HookEvent):
        purpose = f"hook:{kind}:{subject}"
    return ErrandBegun(purpose=purpose, kind=kind, subject=subject, call=call, gated=gated)
