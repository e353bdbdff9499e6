"""The `read_file` tool."""

import asyncio
import io
from contextlib import suppress
from functools import partial
from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.files import notebook
from teatro_actors.executor.files.encoding import is_binary, is_utf8
from teatro_actors.executor.files.excerpts import open_text
from teatro_actors.executor.files.list_directory import listing
from teatro_actors.executor.files.paths import real
from teatro_actors.executor.files.pictures import read_image
from teatro_actors.executor.files.programs import with_programs
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.files.window import MAX_LINES, NUMBER_COST, count_lines, window
from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output, Text
from teatro_core.util.images import IMAGE_SUFFIXES
from teatro_lib.toolkit.spec import PathArgument

NOT_UTF8 = "[This file is not UTF-8, so characters outside ASCII show wrongly. Only its ASCII can be edited.]\n"


class ReadFile(Arguments, frozen=True):
    """Read a text file, image, PDF, notebook or folder. Lines come as `12|text`; offset is the first one.
    symbol (`f, Class.m`) reads just those definitions, from a file or from anywhere in a folder."""

    path: PathArgument
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=0)] = 0
    symbol: str = ""


async def read_file(args: ReadFile, workspace: Workspace) -> Output:
    if args.symbol and args.offset <= 1:  # With an offset, the model goes on in a long definition.
        from teatro_actors.executor.files.read_source import read_symbols

        path = real(args.path, workspace)
        return Output(text=await with_programs(partial(read_symbols, path, args.symbol, workspace), workspace))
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
        head = file.read(1 << 18) if data is None else data
        span = max(args.offset, 1), args.limit or MAX_LINES, budget
        if image := read_image(path, file, head):
            return image
        file.seek(0)
        if head.startswith(b"%PDF-"):
            from teatro_actors.executor.files import pdf

            pages = pdf.text_of(path, file, lines_needed=span[0] + span[1])
            return Output(text=window(io.BytesIO(pages), path, *span).with_note())
        if is_binary(file.read(8192)):
            raise ToolError(f"{path} is binary, or UTF-16 that is very large or unmarked. Inspect it with bash.")
        file.seek(0)
        content = b"" if data is None else file.read()
        if path.lower().endswith(".ipynb"):
            cells = b""
            with suppress(ToolError):  # a broken notebook is shown as it is, so that it can be mended
                cells = notebook.render(notebook.parse(path, content))
            if cells:
                return Output(text=window(io.BytesIO(cells), path, *span).with_note())
        shown: Text = ()
        if data and not (args.offset or args.limit) and _is_huge(content, workspace):
            from teatro_actors.executor.files.read_source import huge_file

            shown = huge_file(path, data, workspace, budget)
        if not shown:
            lines = window(file, path, *span)
            shown = lines.with_note()
            if data is not None:
                Seen(workspace).shown(path, data, lines.runs, count_lines(content))
    if not is_utf8(head if data is None else content, is_whole=data is not None):
        shown = text(NOT_UTF8) + shown
    if path.lower().endswith(IMAGE_SUFFIXES):
        shown = text("[Despite its name, this file is not an image.]\n") + shown
    return Output(text=shown)


def _is_huge(content: bytes, workspace: Workspace) -> bool:
    """Whether no single read could show it."""
    lines = count_lines(content)
    return lines > MAX_LINES or len(content) + lines * NUMBER_COST > workspace.output_limit


TOOL = Tool("read_file", ReadFile, "read", read_file, traits=("reads_files",))
