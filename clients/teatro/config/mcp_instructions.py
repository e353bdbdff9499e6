"""Gives a task's first request the instructions that its MCP servers had when they last ran."""

import contextlib
import os

from msgspec.structs import replace

from teatro.config.resolved import Resolved
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, write_text
from teatro_lib.mcp.control_tools import TOOL_NAMES, Status
from teatro_lib.mcp.server import ADDRESS, Server, instructions_file, instructions_note, servers_of

FIRST_WAIT_SECONDS = 3


def first_contact(resolved: Resolved, home: Home) -> tuple[Status, Resolved] | None:
    """Returns the request and the direct task that wait for servers which have never run here, if there are any.

    Each server is waited for once, even if it turns out to be slow or broken.
    """
    new = [server for server in _servers(resolved) if not os.path.exists(instructions_file(home, server))]
    try:
        for server in new:
            write_text(instructions_file(home, server), "", private=True)
    except UsageError:
        return None
    options = replace(resolved.options, direct=TOOL_NAMES[Status], models=(), hooks=(), mode="ask", dry_run=False)
    request = Status(servers=tuple(server.name for server in new), seconds=FIRST_WAIT_SECONDS)
    return (request, replace(resolved, options=options, notices=(), rejoin=False)) if new else None


def with_instructions(resolved: Resolved, home: Home) -> Resolved:
    notes = ""
    for server in _servers(resolved):
        with contextlib.suppress(UsageError):
            if instructions := read_text(instructions_file(home, server)):
                notes += f"\n{instructions_note(server, instructions)}\n"
    hosts = (replace(use, note=use.note + notes) if use.address == ADDRESS else use for use in resolved.options.hosts)
    return replace(resolved, options=replace(resolved.options, hosts=tuple(hosts)))


def _servers(resolved: Resolved) -> tuple[Server, ...]:
    return () if resolved.options.mode == "chat" else servers_of(resolved.grant.host_settings.get(ADDRESS, b""))
