"""The `read_multiple_files` tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.files.read_file import ReadFile, read
from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output, Text
from teatro_lib.toolkit.spec import PathArgument


class ReadMultipleFiles(Arguments, frozen=True):
    """Read several text files at once. They share the size limit of one result."""

    paths: Annotated[list[PathArgument], Meta(min_length=1, max_length=20)]


async def read_multiple_files(args: ReadMultipleFiles, workspace: Workspace) -> Output:
    return await asyncio.to_thread(_read_all, args.paths, workspace)


def _read_all(paths: list[str], workspace: Workspace) -> Output:
    parts: Text = ()
    budget, failures = workspace.output_limit, 0
    for index, path in enumerate(paths):
        try:
            output = read(ReadFile(path), workspace, max(100, budget // (len(paths) - index)))
            body = text("[This is an image: open it with read_file.]") if output.images else output.text
        except (ToolError, OSError) as error:
            body = error.text if isinstance(error, ToolError) else text(str(error))
            failures += 1
        budget -= sum((len(part.data) if part.end is None else part.end) - part.start for part in body)
        parts += text(("\n" if index else "") + f"==> {path} <==\n", *body)
    return Output(text=parts, error=failures == len(paths))


TOOL = Tool("read_multiple_files", ReadMultipleFiles, "read", read_multiple_files, traits=("reads_files",))
