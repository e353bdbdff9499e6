"""The handles by which `recall` names what compaction took out of the history."""

import re

import msgspec

from teatro_core.messages.model import ToolCall

WHOLE_HISTORY = "history"
HOME_OUTPUT = "out-"  # A worker gives the output that it keeps another prefix.


class RecallArguments(msgspec.Struct):
    handle: str
    offset: int = 0
    limit: int | None = None
    pattern: str = ""


def handle_of(seq: int) -> str:
    return f"r{seq}"


def names_history(call: ToolCall) -> bool:
    """Whether a recall names a handle of the history. The executor answers for all other handles."""
    return bool(re.fullmatch(rf"r\d{{1,15}}|{WHOLE_HISTORY}", recalled_handle(call)))


def recalled_handle(call: ToolCall) -> str:
    """Returns no handle if the arguments are malformed."""
    try:
        return parse_recall(call).handle
    except (msgspec.DecodeError, RecursionError):
        return ""


def parse_recall(call: ToolCall) -> RecallArguments:
    return msgspec.json.decode(call.arguments, type=RecallArguments, strict=False)
