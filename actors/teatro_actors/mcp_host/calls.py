"""Sends the requests that a tool call makes of its server."""

from typing import Any

import msgspec
from mcp import Client

from teatro_actors.mcp_host.caller import Caller
from teatro_actors.mcp_host.connection import Connection
from teatro_actors.mcp_host.content import flatten
from teatro_actors.mcp_host.listing import OfferedTool, ReadResource, all_pages
from teatro_core.messages.model import Image
from teatro_lib.mcp.control_tools import GetPrompt
from teatro_lib.toolkit.spec import parse_arguments


async def run(
    connection: Connection, offered: OfferedTool, arguments: str, caller: Caller
) -> tuple[str, tuple[Image, ...], bool]:
    """Calls a tool. Returns the result's text and images, and whether it is an error."""
    if offered.kind == "list_resources":
        return await connection.use(caller, _list_resources), (), False
    if offered.kind == "read_resource":
        uri = parse_arguments(arguments, ReadResource).uri
        return *flatten((await connection.use(caller, lambda client: client.read_resource(uri))).contents), False
    values = msgspec.json.decode(arguments, type=dict[str, Any])
    result = await connection.use(caller, lambda client: client.call_tool(offered.name, values, None, caller.progress))
    words, images = flatten(result.content)
    structured = result.structured_content
    if structured is not None and not _repeats(words, structured):
        words = f"{words}\n{msgspec.json.encode(structured).decode()}".lstrip()
    return words or "The tool returned nothing.", images, bool(result.is_error)


async def get_prompt(connection: Connection, request: GetPrompt, caller: Caller) -> str:
    result = await connection.use(caller, lambda client: client.get_prompt(request.name, request.arguments))
    parts = []
    for message in result.messages:
        words, images = flatten([message.content])
        if images:
            parts.append("[An image is left out.]")
        else:
            parts.append(f"Assistant: {words}" if message.role == "assistant" else words)
    return "\n\n".join(parts)


async def _list_resources(client: Client) -> str:
    resources = await all_pages(client.list_resources, "resources")
    templates = await all_pages(client.list_resource_templates, "resource_templates")
    named = [*((each.uri, each) for each in resources), *((each.uri_template, each) for each in templates)]
    return "\n".join(f"{uri} {each.description or each.name}" for uri, each in named) or "It has no resources."


def _repeats(words: str, structured: Any) -> bool:
    """Checks whether the text already says what the structured result does, as it does for most servers."""
    if isinstance(structured, dict) and list(structured.values()) == [words]:
        return True
    try:
        return bool(msgspec.json.decode(words) == structured)
    except (msgspec.DecodeError, RecursionError):
        return False
