"""The `list_directory` tool."""

import asyncio
import os
from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.files.paths import is_left_out, printable, real
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import Tool, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output
from teatro_lib.toolkit.spec import PathArgument

MAX_ENTRIES = 1000


class ListDirectory(Arguments, frozen=True):
    """List a folder, `depth` levels deep, ignored files too. Folders end in / and links in @."""

    path: PathArgument = "."
    depth: Annotated[int, Meta(ge=1, le=20)] = 1


async def list_directory(args: ListDirectory, workspace: Workspace) -> Output:
    path = real(args.path, workspace)
    return Output(text=text(await asyncio.to_thread(listing, path, args.depth, workspace, workspace.output_limit)))


def listing(root: str, depth: int, workspace: Workspace, budget: int) -> str:
    """Goes level by level, so that one crowded folder does not push out its siblings."""
    store = store_of(workspace)
    lines: list[str] = []
    folders = [("", 1)]
    for folder, level in folders:
        try:
            names = store.names(os.path.join(root, folder))
        except PermissionError:
            if not folder:
                raise
            names = []
            lines.append(f"{printable(folder)} [cannot be read]")
        for name in names:
            path = os.path.join(root, folder, name)
            if is_left_out(path, workspace):
                continue
            if len(lines) >= MAX_ENTRIES or budget <= 0:
                return "\n".join([*sorted(lines), "[There is more: list a subfolder, or use glob.]"])
            kind = store.kind(path)
            lines.append(printable(folder + name) + {"folder": "/", "link": "@"}.get(kind, ""))
            budget -= len(lines[-1]) + 1
            if kind == "folder" and level < depth and name != ".git":
                folders.append((f"{folder}{name}/", level + 1))
    return "\n".join(sorted(lines)) or "[The folder is empty.]"


TOOL = Tool("list_directory", ListDirectory, "read", list_directory)
