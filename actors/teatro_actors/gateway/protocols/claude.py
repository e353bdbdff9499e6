"""What Anthropic's API and Bedrock share: Claude's thinking settings, and replies made of ordered blocks."""

from collections.abc import Iterator
from typing import Any

import msgspec

from teatro_actors.gateway.model_names import claude_version
from teatro_actors.gateway.protocols.base import THINKING_BUDGETS, Json, up_to_call
from teatro_actors.gateway.reply import PartialCall, Reply
from teatro_core.messages.model import AssistantEntry, Effort, Model, ToolCall

MIN_THINKING_BUDGET = 1024


def effort_level(effort: Effort) -> str:
    """Maps an effort to a level of the API, which has none below `low`."""
    return "low" if effort in ("none", "minimal") else effort


def thinking(model: Model, output_limit: int) -> Json:
    """Returns the request fields that set the model's effort."""
    version = claude_version(model)
    thinks_unasked = version is not None and version >= (5, 0)
    effort = model.effort
    if effort in (None, "none") and not thinks_unasked:
        return {}
    if effort and model.options.get("thinkingBudget", version is not None and version <= (4, 5)):
        budget = min(THINKING_BUDGETS[effort], output_limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= MIN_THINKING_BUDGET else {}
    # What these models write between calls comes as thinking, which is empty unless a display is asked for.
    fields: Json = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if effort:
        fields["output_config"] = {"effort": effort_level(effort)}
    return fields


class Block(msgspec.Struct):
    """Holds one block of a reply: text, thinking, redacted or call. A redacted block's `signature` is its content."""

    kind: str
    pieces: list[str] = []
    signature: str = ""
    partial: PartialCall | None = None


class Blocks:
    """Gathers a reply's blocks by their index."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._blocks: dict[tuple[int, str], Block] = {}

    def _block(self, index: int, kind: str) -> Block:
        if (block := self._blocks.get((index, kind))) is None:
            self._reply.grow(100)
            block = self._blocks[index, kind] = Block(kind)
        return block

    def add_text(self, index: int, text: str) -> None:
        (self._blocks.get((index, "text")) or self._block(index, "text")).pieces.append(text)
        self._reply.text.arrived.append(text)

    def add_thinking(self, index: int, text: str) -> None:
        self._block(index, "thinking").pieces.append(text)
        self._reply.reasoning.arrived.append(text)

    def add_signature(self, index: int, kind: str, signature: str) -> None:
        self._reply.grow(len(signature))
        self._block(index, kind).signature += signature

    def open_call(self, index: int, id: str | None, name: str | None) -> None:
        self._block(index, "call").partial = self._reply.open_call(id, name)

    def add_arguments(self, index: int, arguments: Any) -> None:
        if (block := self._blocks.get((index, "call"))) and block.partial:
            self._reply.add_arguments(block.partial, arguments)

    def replay(self, unsigned: bool) -> list[tuple[str, str, str]]:
        """Returns the blocks if any is thinking. Thinking with no signature is kept only with `unsigned`."""
        blocks = [block for block in self._blocks.values() if block.kind != "thinking" or block.signature or unsigned]
        if not any(block.kind in ("thinking", "redacted") for block in blocks):
            return []
        return [(block.kind, "".join(block.pieces), block.signature) for block in blocks]

    def replay_up_to(self, calls: int, unsigned: bool) -> list[tuple[str, str, str]]:
        return up_to_call(self.replay(unsigned), calls, lambda block: block[0] == "call")


def blocks_of(entry: AssistantEntry, replay: Any) -> Iterator[ToolCall | tuple[str, str, str]]:
    """Yields an earlier reply's calls, and the kind, text and signature of its other blocks, in order."""
    calls = iter(entry.calls)
    for kind, text, signature in replay or [("text", entry.text, "")]:
        if kind == "call":
            yield next(calls)
        elif kind != "text" or text.strip():
            yield kind, text, signature
    yield from calls
