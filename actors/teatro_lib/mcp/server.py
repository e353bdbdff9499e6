"""An MCP server that is ready to start, as a client describes it to the MCP host."""

import hashlib

import msgspec

from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.mcp.config import Entry

ADDRESS = "mcp"
# Where the home's servers start. In the project, `npx` or `python -m` would run the code of any cloned repository.
NEUTRAL_FOLDER = "mcp-work"


class Server(msgspec.Struct, frozen=True):
    """`entry` has its references filled in and its whole environment. Equal servers share one connection.

    `scripts` are the project's files that it runs, each with the digest that the user trusts. With `confinement`, it
    runs in the sandbox that those options describe.
    """

    name: str
    project: str
    entry: Entry
    scripts: tuple[tuple[str, str], ...] = ()
    confinement: TaskOptions | None = None


def servers_of(settings: bytes) -> tuple[Server, ...]:
    """Decodes the servers from the settings that a client sent for this host."""
    return msgspec.msgpack.decode(settings, type=tuple[Server, ...]) if settings else ()


def instructions_file(home: Home, server: Server) -> str:
    """Names the file that caches a server's instructions, so that a task can give them without waiting for it."""
    entry = server.entry
    identity = msgspec.msgpack.encode((server.project, server.name, entry.command, entry.args, entry.url))
    return home.file("cache", "mcp-instructions", hashlib.blake2b(identity, digest_size=16).hexdigest())


def instructions_note(server: Server, instructions: str) -> str:
    return f"The MCP server {server.name} says of its tools:\n{instructions}"
