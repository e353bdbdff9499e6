"""What an editor sends: a prompt's blocks, its MCP servers and its user's id."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from acp import schema as s

from teatro.plain_text import one_line
from teatro_core.runtime.errors import UsageError
from teatro_core.util.images import as_image

Block = (
    s.TextContentBlock
    | s.ImageContentBlock
    | s.AudioContentBlock
    | s.ResourceContentBlock
    | s.EmbeddedResourceContentBlock
)
McpServer = s.HttpMcpServer | s.SseMcpServer | s.AcpMcpServer | s.McpServerStdio
MAX_USER_ID_LENGTH = 200


class PromptContent(NamedTuple):
    """`context` holds the texts that came with the words, such as a selection. `linked` are files' paths."""

    text: str
    context: list[str]
    images: list[bytes]
    linked: list[str]


def read_prompt(blocks: Iterable[Block]) -> PromptContent:
    """A linked file is only named, so that the model reads it under the project's policy."""
    words: list[str] = []
    context, images, linked = [], [], []
    for block in blocks:
        match block:
            case s.TextContentBlock():
                words.append(block.text)
            case s.ResourceContentBlock():
                words.append(_name(block.uri))
                if block.uri.startswith("file:///"):
                    linked.append(unquote(urlsplit(block.uri).path))
            case s.EmbeddedResourceContentBlock(resource=s.TextResourceContents() as resource):
                words.append(_name(resource.uri))
                context.append(f"{words[-1]}, as the editor has it:\n{resource.text}")
            case s.EmbeddedResourceContentBlock(resource=s.BlobResourceContents() as blob):
                images.append(_image(_name(blob.uri), blob.blob))
            case s.ImageContentBlock():
                images.append(_image("The picture", block.data))
            case _:
                raise UsageError("Teatro takes text, files and images, but no audio.")
    pairs = zip(["", *words], words, strict=False)
    text = "".join((" " if before[-1:].strip() and word[:1].strip() else "") + word for before, word in pairs)
    return PromptContent(text if text.strip() or not images else "See the image.", context, images, linked)


def server_entries(servers: Iterable[McpServer] | None) -> dict[str, dict[str, object]]:
    """Converts the editor's servers to the form that mcp.json has."""
    entries: dict[str, dict[str, object]] = {}
    for server in servers or ():
        if isinstance(server, s.McpServerStdio):
            variables = {each.name: each.value for each in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": variables}
        elif isinstance(server, s.AcpMcpServer):
            raise UsageError(f"The MCP server {server.name} needs a command or an address.")
        else:
            headers = {each.name: each.value for each in server.headers}
            entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return entries


def user_id(meta: Mapping[str, Any]) -> str:
    given = meta.get("userId")
    if not isinstance(given, str | int | None):
        raise UsageError("_meta.userId must be a string.")
    return "" if given is None else one_line(str(given), MAX_USER_ID_LENGTH).strip()


def _name(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(name: str, encoded: str) -> bytes:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise UsageError(f"{name} is not in base64.") from None
    if as_image(name, data) is None:
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    return data
