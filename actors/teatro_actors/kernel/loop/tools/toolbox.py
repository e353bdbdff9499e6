"""The `toolbox` tool, behind which tools wait at no cost to a request."""

from typing import Any

import msgspec

from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages.events import JournaledEvent
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Arguments

MAX_MATCHES = 10


class Toolbox(Arguments, frozen=True):
    """More tools. `name` alone shows one's schema, or searches; with `arguments` it runs."""

    name: str
    arguments: dict[str, Any] | None = None


class _Wrapped(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | str  # Some models encode the inner object a second time.


def inner_call(call: ToolCall) -> ToolCall:
    """A look-up holds no call, and stays as it is."""
    try:
        inner = msgspec.json.decode(call.arguments, type=_Wrapped)
    except (msgspec.DecodeError, RecursionError):
        return call
    arguments = inner.arguments if isinstance(inner.arguments, str) else msgspec.json.encode(inner.arguments).decode()
    return ToolCall(id=call.id, name=inner.name, arguments=arguments or "{}")


def looked_up(call: ToolCall) -> str:
    """Returns the name or words that a `toolbox` call asks about."""
    try:
        return msgspec.json.decode(call.arguments, type=Toolbox).name
    except (msgspec.DecodeError, RecursionError):
        return call.name


def run(toolbox: Toolbox, context: Context) -> list[JournaledEvent]:
    if spec := context.usable.get(toolbox.name):
        return [context.result(msgspec.json.encode(spec.definition).decode())]
    words = toolbox.name.lower().replace("_", " ").split()
    family = {name: spec for name, spec in context.usable.items() if name.startswith(f"{toolbox.name}__")}
    lines = [f"{name}: {spec.definition.description}" for name, spec in (family or context.usable).items()]
    scored = sorted(((sum(word in line.lower() for word in words), line) for line in lines), key=lambda s: -s[0])
    matches = [line for score, line in scored[:MAX_MATCHES] if score]
    if family and scored[MAX_MATCHES:]:
        matches.append(f"Also: {' '.join(line.partition(':')[0] for _, line in scored[MAX_MATCHES:])}")
    return [context.result("\n".join(matches) or f"Nothing matches. The tools are: {', '.join(context.usable)}.")]
