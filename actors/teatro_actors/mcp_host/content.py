"""Turns what a server returns into a result for the model, and keeps what is too long to show at once."""

import base64
import os
from collections.abc import Iterable
from typing import Annotated, Any

import mcp_types as types
from msgspec import Meta

from teatro_core.messages.model import Image
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Arguments, Text
from teatro_core.runtime.errors import UsageError
from teatro_core.util.images import as_image
from teatro_lib.toolkit.text import ToolError, clip, text

MAX_PAGE_LENGTH = 50_000
MAX_KEPT = 64 * 2**20
MAX_IMAGES = 8


class ReadMore(Arguments, frozen=True):
    """Read on in an MCP result that was cut."""

    handle: str
    offset: Annotated[int, Meta(ge=0)]


def flatten(blocks: Iterable[Any]) -> tuple[str, tuple[Image, ...]]:
    """Returns the text and the images of content blocks, or of resources' contents."""
    lines: list[str] = []
    images: list[Image] = []

    def binary(name: str, encoded: str, media_type: str | None) -> str:
        try:
            image = as_image(name, base64.b64decode(encoded))
        except (UsageError, ValueError) as error:
            return f"[Left out: {error}]"
        if image is None or len(images) == MAX_IMAGES:
            return f"[{name} is left out: {media_type or 'binary data'}, {len(encoded) * 3 // 4:,} bytes.]"
        images.append(image)
        return f"[{name} is attached.]"

    for block in blocks:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent() as part:
                lines.append(part.text)
            case types.TextResourceContents() as resource:
                lines.append(f"[{resource.uri}]\n{resource.text}")
            case types.BlobResourceContents() as blob:
                lines.append(binary(str(blob.uri), blob.blob, blob.mime_type))
            case types.ImageContent() | types.AudioContent() as media:
                lines.append(binary(f"The {media.type}", media.data, media.mime_type))
            case types.ResourceLink() as link:
                lines.append(f"[A resource: {link.uri}] {link.description or link.name}")
    return "\n".join(lines), tuple(images)


class Overflow:
    """Keeps long results in memory, unredacted, for `mcp_read_more`. The oldest are dropped first."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], bytes] = {}  # by project and handle

    def first_page(self, whole: str, options: TaskOptions) -> Text:
        data = whole.encode(errors="replace")
        if len(data) <= _page_size(options):
            return text(whole)
        while self._kept and sum(map(len, self._kept.values())) + len(data) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        handle = f"mcp-{os.urandom(4).hex()}"
        self._kept[options.project, handle] = data
        return self.page(ReadMore(handle, 0), options)

    def page(self, request: ReadMore, options: TaskOptions) -> Text:
        data = self._kept.get((options.project, request.handle))
        if data is None:
            raise ToolError("Nothing is kept under this handle: it is mistyped or has expired.")
        end = request.offset + _page_size(options)
        while end < len(data) and data[end] & 0xC0 == 0x80:  # inside a character
            end += 1
        more = f"\n[{len(data) - end} more bytes. mcp_read_more has them: handle {request.handle}, offset {end}.]"
        start = min(request.offset, len(data))
        return text(clip(data, start, min(end, len(data))), *([more] if end < len(data) else []))


def _page_size(options: TaskOptions) -> int:
    """Sizes a page at one byte for each token of the window, which fills about a quarter of it."""
    return min(MAX_PAGE_LENGTH, options.models[0].context_window) if options.models else MAX_KEPT // 4
