"""Calls that the kernel makes for itself. They are journaled and run exactly once, like the model's."""

import msgspec

from teatro_core.messages.events import ErrandBegun
from teatro_core.messages.model import ToolCall


def errand(purpose: str, tool: str, /, gated: bool = False, **arguments: object) -> ErrandBegun:
    """Its result is found under `purpose` in `Task.errands`, until the model's next reply. The loop gives it its id."""
    return ErrandBegun(
        purpose=purpose, call=ToolCall(id="", name=tool, arguments=msgspec.json.encode(arguments).decode()), gated=gated
    )
