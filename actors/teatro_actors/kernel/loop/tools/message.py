"""The `message` tool."""

from typing import Literal

from msgspec import field

from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages.events import AskUser, AssistantMessage, JournaledEvent
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments


class Say(Arguments, frozen=True):
    """Tell the user of progress (info), get an answer (ask), or end the task if this reply's calls succeed (result)."""

    type: Literal["info", "ask", "result"]
    text: str
    options: tuple[str, ...] = ()
    selection_type: Literal["single", "multiple"] = field(default="single", name="selectionType")


class SayUnattended(Arguments, frozen=True):
    """Tell the user of progress (info), or end the task if this reply's calls succeed (result)."""

    type: Literal["info", "result"]
    text: str


def is_result(call: ToolCall) -> bool:
    try:
        return parse_arguments(call.arguments, Say).type == "result"
    except BadArgumentsError:
        return False


def run(say: Say, context: Context) -> list[JournaledEvent]:
    if say.type == "result" and context.has_failed_call:
        return [context.result("Not delivered: a call of this reply failed. Read its result, then go on.", error=True)]
    if say.type != "ask":
        return [AssistantMessage(text=say.text, final=say.type == "result"), context.result("Delivered.")]
    if context.options.interactive:
        multiple = say.selection_type == "multiple" and bool(say.options)
        return [AskUser(call_id=context.call.id, text=say.text, options=say.options, multiple=multiple)]
    return [context.result("Nobody is there to answer. Choose for yourself, and say what you assumed.", error=True)]
