"""Lists a server's tools, under names that every model accepts, and its prompts."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import mcp_types as types
from mcp import Client, MCPError
from msgspec.structs import replace

from teatro_core.messages.model import ToolDefinition
from teatro_core.messages.tools import Arguments, Effect, ToolSpec
from teatro_core.runtime.errors import TeatroError
from teatro_lib.mcp.control_tools import Prompt
from teatro_lib.mcp.server import Server
from teatro_lib.toolkit.spec import describe

MAX_NAME_LENGTH = 64
MAX_ITEMS = 5000
MAX_PROSE_LENGTH = 8000
MAX_LIST_SIZE = 8 * 2**20


class ListResources(Arguments, frozen=True):
    """List the server's resources, and the templates of their URIs."""


class ReadResource(Arguments, frozen=True):
    """Read one of the server's resources."""

    uri: str


class OfferedTool(NamedTuple):
    """Pairs a tool's spec with `name`, the server's own name for it."""

    spec: ToolSpec
    kind: Literal["tool", "list_resources", "read_resource"] = "tool"
    name: str = ""


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Fetches every page of a list. A server that lacks the method has no items."""
    items: list[Any] = []
    cursors: list[str | None] = [None]
    while len(items) <= MAX_ITEMS and len(cursors) <= MAX_ITEMS:
        try:
            page = await fetch(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return items
            raise
        items += getattr(page, field)
        if page.next_cursor in cursors:
            return items
        cursors.append(page.next_cursor)
    raise TeatroError(f"It lists more than {MAX_ITEMS:,} {field.replace('_', ' ')}, which is the limit.")


async def list_tools(server: Server, client: Client) -> dict[str, OfferedTool]:
    """Lists the tools. Only the user can mark one read-only, since a server's `readOnlyHint` proves nothing."""

    def effect(name: str) -> Effect:
        return "read" if any(fnmatchcase(name, pattern) for pattern in server.entry.read_only_tools) else "execute"

    capabilities, offered, size = client.server_capabilities, {}, 0
    tools = await all_pages(client.list_tools, "tools") if capabilities.tools is not None else []
    for tool in filter(lambda each: _is_enabled(each.name, server), tools):
        name, schema = tool_name(server.name, tool.name), json.dumps(tool.input_schema)
        if (size := size + len(schema) + len(tool.description or "")) > MAX_LIST_SIZE:
            raise TeatroError(f"Its list of tools is past the limit of {MAX_LIST_SIZE >> 20} MB.")
        # A message holds no integer of over 64 bits, and schemas do give such bounds.
        parameters = json.loads(schema, parse_int=lambda digits: int(digits) if len(digits) < 19 else float(digits))
        definition = ToolDefinition(
            name=name, description=truncated(tool.description or tool.title or ""), parameters=parameters
        )
        offered[name] = OfferedTool(ToolSpec(definition=definition, effect=effect(tool.name)), name=tool.name)
    if capabilities.resources is not None:
        listing = describe(f"{server.name}__list_resources", ListResources, "read")
        reading = describe(f"{server.name}__read_resource", ReadResource, effect("read_resource"))
        listing = replace(listing, definition=replace(listing.definition, parameters={"type": "object"}))
        offered.setdefault(listing.definition.name, OfferedTool(listing, "list_resources"))
        offered.setdefault(reading.definition.name, OfferedTool(reading, "read_resource"))
    return offered


def _is_enabled(tool: str, server: Server) -> bool:
    wanted, unwanted = server.entry.enabled_tools, server.entry.disabled_tools
    return any(fnmatchcase(tool, each) for each in wanted) and not any(fnmatchcase(tool, each) for each in unwanted)


async def list_prompts(client: Client) -> tuple[Prompt, ...]:
    prompts = await all_pages(client.list_prompts, "prompts") if client.server_capabilities.prompts is not None else []
    return tuple(
        Prompt(
            prompt.name,
            truncated(prompt.description or prompt.title or ""),
            tuple(argument.name for argument in prompt.arguments or ()),
            tuple(argument.name for argument in prompt.arguments or () if argument.required),
        )
        for prompt in prompts
    )


def tool_name(server: str, tool: str) -> str:
    """Prefixes the server's name. A name that had to change ends in a hash, so that no two tools collide."""
    name = f"{server}__{tool}"
    plain = re.sub("[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{plain[: MAX_NAME_LENGTH - 7]}_{hashlib.sha256(tool.encode()).hexdigest()[:6]}"


def truncated(prose: str) -> str:
    """Cuts long text between words, so that no part of a key is left."""
    return prose if len(prose) <= MAX_PROSE_LENGTH else f"{prose[:MAX_PROSE_LENGTH].rpartition(' ')[0]} [cut]"
