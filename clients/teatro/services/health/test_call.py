"""Makes one small real call, which shows whether a model answers."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from teatro.sdk.signals import cancel_on_signals
from teatro.sdk.sync import Driver
from teatro_core.runtime.errors import TeatroError

QUESTION = "Reply with the word OK."
TIMEOUT_SECONDS = 90


class LimitReachedError(TeatroError):
    """A spending limit kept the call from being made, which says nothing about the key."""


def try_model(client: Driver, arguments: Mapping[str, Any]) -> None:
    """Raises `TeatroError` with the provider's complaint. No fallback or retry hides it, and no hook runs.

    Raises `LimitReachedError`, with no call made, once the day's limit is spent.
    """
    resolved = client.operations.resolve(QUESTION, {**arguments, "mode": "chat", "lean": True})
    model = replace(resolved.options.models[0], retries=0, idle_seconds=TIMEOUT_SECONDS)
    options = replace(resolved.options, models=(model,), hooks=())
    resolved = replace(resolved, options=options, notices=())
    with cancel_on_signals(client.operations):
        started = client.complete(client.operations.start(QUESTION, False, resolved, memory=True))
        result = client.complete(client.operations.finish(*started))
    if client.operations.interrupt.received:
        raise KeyboardInterrupt
    if result.status == "stopped" and not result.iteration_count:
        raise LimitReachedError(result.error or "")
    if result.status != "done":
        raise TeatroError(result.error or f"The trial call was {result.status}.")
