"""The handles by which `recall` names what compaction took out of the history."""

import re

import msgspec

from teatro_core.messages.model import ToolCall

WHOLE_HISTORY = "history"
HOME_OUTPUT = "out-"  # A worker gives the output that it keeps another prefix.


class RecallHistory(msgspec.Struct, frozen=True):
    call: ToolCall


class RecallArguments(msgspec.Struct):
    handle: str
    offset: int = 0
    limit: int | None = None
    pattern: str = ""


def handle_of(seq: int) -> str:
    return f"r{seq}"


def is_recall_of_history(call: ToolCall) -> bool:
    """Other handles are the executor's."""
    handle = recalled_handle(call)
    return bool(handle and re.fullmatch(rf"r\d{{1,15}}|{WHOLE_HISTORY}", handle))


def recalled_handle(call: ToolCall) -> str:
    """The handle is empty unless the call is a well-formed `recall`."""
    try:
        return parse_recall(call).handle if call.name == "recall" else ""
    except (msgspec.DecodeError, RecursionError):
        return ""


def parse_recall(call: ToolCall) -> RecallArguments:
    return msgspec.json.decode(call.arguments, type=RecallArguments, strict=False)
