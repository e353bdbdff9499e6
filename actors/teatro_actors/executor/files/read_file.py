"""The `read_file` tool."""

import asyncio
import io
from contextlib import suppress
from typing import Annotated, BinaryIO

from msgspec import Meta
from msgspec.structs import replace

from teatro_actors.executor.files import notebook
from teatro_actors.executor.files.encoding import is_binary, is_utf8, split_lines
from teatro_actors.executor.files.excerpts import cut, open_text, skip_lines
from teatro_actors.executor.files.list_directory import listing
from teatro_actors.executor.files.paths import real
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output, Text
from teatro_core.runtime.errors import UsageError
from teatro_core.util.images import IMAGE_SUFFIXES, MAX_IMAGE_SIZE, as_image
from teatro_lib.toolkit.spec import PathArgument

MAX_LINES = 2000
MAX_LINE_LENGTH = 2000
NUMBER_COST = 6  # of a line's number, towards the limit on output
NOT_UTF8 = "[This file is not UTF-8, so characters outside ASCII show wrongly. Only its ASCII can be edited.]\n"


class ReadFile(Arguments, frozen=True):
    """Read a text file, image, notebook or folder. Lines come as `12|text`; offset is the first one."""

    path: PathArgument
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=0)] = 0


async def read_file(args: ReadFile, workspace: Workspace) -> Output:
    return await asyncio.to_thread(read, args, workspace, workspace.output_limit)


def read(args: ReadFile, workspace: Workspace, budget: int) -> Output:
    path, store = real(args.path, workspace), store_of(workspace)
    kind = store.kind(path)
    if kind == "missing":
        raise ToolError(f"{path} does not exist. Find the file with glob.")
    if kind == "folder":
        return Output(text=text(listing(path, 1, workspace, budget)))
    file, data = open_text(store, path)
    with file:
        head = file.read(MAX_IMAGE_SIZE + 1) if data is None else data
        try:
            image = as_image(path, head)
        except UsageError as error:
            raise ToolError(str(error)) from None
        if image:
            return Output(text=text(f"{path}: {image.media_type}, {len(head)} bytes"), images=(image,))
        file.seek(0)
        if is_binary(file.read(8192)):
            raise ToolError(f"{path} is binary, or UTF-16 that is very large or unmarked. Inspect it with bash.")
        file.seek(0)
        content = b"" if data is None else file.read()
        span = max(args.offset, 1), args.limit or MAX_LINES, budget
        if path.lower().endswith(".ipynb"):
            cells = b""
            with suppress(ToolError):  # a broken notebook is shown as it is, so that it can be mended
                cells = notebook.render(notebook.parse(path, content))
            if cells:
                return Output(text=_window(io.BytesIO(cells), path, *span)[0])
        shown, lines = _window(file, path, *span)
        if data is not None:
            total = content.count(b"\n") + (content[-1:] not in (b"", b"\n"))
            Seen(workspace).shown(path, data, lines, total)
    if not is_utf8(head[: 1 << 18] if data is None else content, is_whole=data is not None):
        shown = text(NOT_UTF8) + shown
    if path.lower().endswith(IMAGE_SUFFIXES):
        shown = text("[Despite its name, this file is not an image.]\n") + shown
    return Output(text=shown)


def _window(file: BinaryIO, path: str, first: int, limit: int, budget: int) -> tuple[Text, list[range]]:
    """Lines from `first` on, and the runs of those that are shown whole."""
    start = file.seek(skip_lines(file, 0, first - 1))
    lines = split_lines(file.read(budget + 1))[:limit]
    if not lines:
        if first > 1:
            raise ToolError(f"{path} has fewer than {first} lines.")
        return text("[The file is empty.]"), [range(0)]
    longest = budget if limit == 1 else min(budget, MAX_LINE_LENGTH)
    size, count, long_lines = 0, 0, []
    for line in lines:
        if count and size + len(line) + count * NUMBER_COST > budget:
            break
        if len(line) > budget or (len(line) > longest and len(line.decode(errors="replace")) > longest):
            long_lines.append(first + count)
        size += len(line)
        count += 1
    parts = text(replace(cut(file, start, start + size, path, first), longest_line=longest))
    notes = []
    if long_lines:
        remedy = "Search it with grep" if limit == 1 else "Read one alone with limit=1 to see more"
        notes.append(f"[Cut to {longest} characters: line {', '.join(map(str, long_lines))}. {remedy}.]")
    ended = lines[count - 1].endswith(b"\n")
    file.seek(start + size if ended else skip_lines(file, start + size, 1))
    if file.read(1):
        notes.append(f"[More follows: continue with offset={first + count}.]")
    if notes:
        parts += text(("" if ended else "\n") + "\n".join(notes))
    stops = [*long_lines, first + count]
    return parts, [range(after + 1, stop) for after, stop in zip([first - 1, *long_lines], stops, strict=True)]


TOOL = Tool("read_file", ReadFile, "read", read_file, traits=("reads_files",))
