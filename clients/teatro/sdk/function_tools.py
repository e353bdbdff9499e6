"""Gives a task the functions of `tools=`."""

import asyncio
import contextvars
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from teatro.sdk.connection import Connection, Operation
from teatro.sdk.function_host import FunctionHost, Offer
from teatro_core.messages.hosts import HostUse
from teatro_core.messages.requests import ListTools, Tools
from teatro_core.messages.tasks import Submit
from teatro_core.runtime import startup
from teatro_core.runtime.errors import UsageError
from teatro_lib.toolkit.functions import FunctionTool


def with_functions(
    submission: Submit, functions: Iterable[Callable[..., Any]], connection: Connection, is_async: bool
) -> Operation[Submit]:
    """Raises `UsageError` if the task cannot have these functions."""
    options = submission.options
    if not isinstance(functions, Iterable):
        raise UsageError("`tools` takes a list, as in tools=[my_function].")
    if options.detached:
        raise UsageError("`tools` run in this process, so their task can neither be detached nor be a loop.")
    if options.lean:
        raise UsageError("A lean task has no tool but bash. Pass lean=False with `tools`.")
    tools = list(map(FunctionTool, functions))
    yield from connection.await_current_broker()
    built_in: Tools = yield from connection.request("kernel", ListTools())
    others = (*built_in.tools, *(spec for host in options.hosts for spec in host.tools))
    taken = {spec.definition.name for spec in others}
    for tool in tools:
        if tool.name in taken:
            raise UsageError(f"There is a tool named {tool.name} already. Rename the function.")
        if tool.spec.paths:
            raise UsageError(f"Only a package's tool can have a PathArgument. Use str in {tool.name}.")
        taken.add(tool.name)
    if connection.function_host is None:
        # A blocking client may be called from a running loop too, but that loop then runs nothing else.
        loop = asyncio.get_running_loop() if is_async else None
        connection.function_host = FunctionHost(connection.home, startup.fingerprint(), loop)
    host, by_name = connection.function_host, {tool.name: tool for tool in tools}
    host.offers[submission.task] = Offer(by_name, options, submission.grant.environment, contextvars.copy_context())
    use = HostUse(address=host.address, tools=tuple(tool.spec for tool in tools))
    options = replace(options, hosts=(*options.hosts, use), pinned_tools=(*options.pinned_tools, *by_name))
    return replace(submission, options=options)
