"""The wire protocols. Each is one module that builds a request and translates the stream that answers it."""

import importlib
from collections.abc import Callable

from teatro_actors.gateway.protocols.base import Wire
from teatro_actors.gateway.protocols.openai import ChatWire
from teatro_core.messages.model import Model, Prefix, Protocol

WireMaker = Callable[[Model, Prefix, str], Wire]


def wire_for(protocol: Protocol) -> WireMaker:
    """Returns a protocol's request builder. All but Chat Completions are imported on first use."""
    if protocol == "openai":
        return ChatWire
    wire: WireMaker = importlib.import_module(f"{__name__}.{protocol}").WIRE
    return wire
