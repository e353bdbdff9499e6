"""The handles by which `recall` names what compaction took out of the history."""

import re

import msgspec

from teatro_core.messages.model import ToolCall

WHOLE_HISTORY = "history"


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
    try:
        return call.name == "recall" and bool(re.fullmatch(rf"r\d{{1,15}}|{WHOLE_HISTORY}", parse_recall(call).handle))
    except msgspec.DecodeError:
        return False


def parse_recall(call: ToolCall) -> RecallArguments:
    return msgspec.json.decode(call.arguments, type=RecallArguments, strict=False)
