"""The wire protocols. Each is one module that builds a request and translates the stream that answers it."""

import functools
import importlib
from collections.abc import Callable

from teatro_actors.gateway.protocols.base import Wire
from teatro_actors.gateway.protocols.openai import ChatWire
from teatro_core.messages.model import BUILT_IN_PROTOCOLS, Model, Prefix, Protocol
from teatro_core.runtime.errors import UsageError

WireMaker = Callable[[Model, Prefix, str], Wire]


def wire_for(protocol: Protocol) -> WireMaker:
    """Returns a protocol's request builder. All but Chat Completions are imported on first use."""
    if protocol == "openai":
        return ChatWire
    if protocol not in BUILT_IN_PROTOCOLS:
        return _added_wire(protocol)
    wire: WireMaker = importlib.import_module(f"{__name__}.{protocol}").WIRE
    return wire


@functools.cache
def _added_wire(protocol: Protocol) -> WireMaker:
    from teatro_lib.packages import protocol_entry

    entry = protocol_entry(protocol)
    try:
        wire = entry.load()
    except (Exception, SystemExit) as error:
        raise UsageError(entry.problem(f"{type(error).__name__}: {error}")) from None
    if not (isinstance(wire, type) and issubclass(wire, Wire)):
        raise UsageError(entry.problem("it is not a subclass of teatro.protocols.Wire"))
    if missing := wire.__abstractmethods__:
        raise UsageError(entry.problem(f"it lacks the methods {', '.join(sorted(missing))}"))
    return wire
