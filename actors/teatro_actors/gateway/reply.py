"""A reply as it arrives, in the same form for every protocol."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

import msgspec

from teatro_actors.gateway.failures import Failure
from teatro_core.messages.model import Prices, ToolCall, Usage

MAX_REPLY_LENGTH = 4_000_000
MAX_CALLS = 1_000
MAX_TOKENS = 10**9  # no request has more, or costs as many dollars
ID_MARK = "~"


def too_long() -> Failure:
    return Failure(
        "other",
        f"sent a reply past the limit of {MAX_REPLY_LENGTH:,} characters or {MAX_CALLS:,} calls",
        advice="The model may be repeating itself. Set its output limit, or choose another model.",
    )


def valid_text(text: str) -> str:
    """`text` with its surrogate pairs joined and lone surrogates replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Filter(Protocol):
    """Takes markup out of streamed text."""

    def feed(self, text: str) -> str: ...
    def finish(self) -> str: ...


class Channel:
    """Text or reasoning. Readers append to `arrived`; `shown` is what has been passed on."""

    def __init__(self) -> None:
        self.arrived: list[str] = []
        self.shown: list[str] = []
        self.length = 0
        self.filters: list[Filter] = []
        self._half = ""

    def take(self, last: bool) -> str:
        text = self._half + "".join(self.arrived)
        self.arrived.clear()
        split_pair = not last and "\ud800" <= text[-1:] <= "\udbff"
        text, self._half = (text[:-1], text[-1]) if split_pair else (text, "")
        return valid_text(text)

    def show(self, text: str, last: bool) -> str:
        for markup in self.filters:
            text = markup.feed(text) + (markup.finish() if last else "")
        if text:
            self.shown.append(text)
            self.length += len(text)
        return text


class Draft(msgspec.Struct):
    """A tool call whose parts are still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = []


class Reply:
    """`finished` means that the reply is whole, and `ended` that nothing more will come, not even usage."""

    def __init__(self) -> None:
        self.text = Channel()
        self.reasoning = Channel()
        self.drafts: list[Draft] = []
        self.usage = Usage()
        self.finished = False
        self.ended = False
        self.cut_short = False
        self.size = 0
        self.notices: list[str] = []  # The user is told these once the reply is whole.

    def grow(self, characters: int) -> None:
        self.size += characters
        if self.size > MAX_REPLY_LENGTH:
            raise too_long()

    def open_call(self, id: str | None = None, name: str | None = None) -> Draft:
        if len(self.drafts) >= MAX_CALLS:
            raise too_long()
        self.grow(1 + len(id or "") + len(name or ""))
        self.drafts.append(Draft(id or "", name or ""))
        return self.drafts[-1]

    def add_arguments(self, draft: Draft, arguments: Any) -> None:
        """Add a piece of JSON text, or a whole object."""
        if not isinstance(arguments, str):
            import json

            arguments = json.dumps(arguments, ensure_ascii=False)
        self.grow(len(arguments))
        draft.arguments.append(arguments)

    def calls(self, names: Mapping[str, str]) -> tuple[ToolCall, ...]:
        """The calls, under the tools' own names."""
        calls = []
        for draft in self.drafts:
            arguments = valid_text("".join(draft.arguments))
            if arguments.strip() in ("", "null"):  # a call cut off before its arguments must not run without them
                arguments = "{" if self.cut_short and draft is self.drafts[-1] else "{}"
            # Some servers number calls from zero in every reply, so each id gets an ending that they never see.
            unique = os.urandom(5).hex()
            id = f"{valid_text(draft.id)}{ID_MARK}{unique}" if draft.id else f"call_{unique}"
            calls.append(ToolCall(id=id, name=names.get(draft.name) or valid_text(draft.name), arguments=arguments))
        return tuple(calls)


def priced(usage: Usage, prices: Prices | None) -> Usage:
    """`usage` with its cost, unless the server has named one or counted nothing.

    A count that cannot be true is dropped: a negative one would lift a budget, and a huge one fits in no message.
    """
    counts = (usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens, usage.cache_write_tokens)
    if min(counts) < 0 or max(counts) > MAX_TOKENS:
        prompt, completion, cached, written = (count if 0 <= count <= MAX_TOKENS else 0 for count in counts)
        usage = Usage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            cached_tokens=cached,
            cache_write_tokens=written,
            cost_usd=usage.cost_usd,
        )
    if prices is None or usage.cost_usd is not None or not (usage.prompt_tokens or usage.completion_tokens):
        return usage
    prices = next((tier for tier in reversed(prices.tiers) if usage.prompt_tokens > tier.above), prices)
    fresh = max(0, usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens)
    cost = (
        fresh * prices.input
        + usage.cached_tokens * (prices.input if prices.cache_read is None else prices.cache_read)
        + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
        + usage.completion_tokens * prices.output
    )
    return msgspec.structs.replace(usage, cost_usd=cost / 1e6)
