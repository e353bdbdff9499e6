"""The `delete_file` tool."""

import os
from collections.abc import Iterator

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.paths import entry, shown
from teatro_actors.executor.files.store import Change, Remove, Store, Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_core.util.project import is_within
from teatro_lib.toolkit.spec import PathArgument

MAX_ENTRIES = 1000
MAX_BYTES = 64_000_000


class DeleteFile(Arguments, frozen=True):
    """Delete a file, a link (not its target) or a folder. A folder with content needs `recursive`."""

    path: PathArgument
    recursive: bool = False


def plan(args: DeleteFile, workspace: Workspace) -> Plan:
    path, store = entry(args.path, workspace), store_of(workspace)
    if is_within(workspace.options.folder, path):
        raise ToolError(f"{path} is, or holds, the folder that this task runs in, so it cannot be deleted.")
    if store.kind(path) == "folder" and store.names(path) and not args.recursive:
        raise ToolError(f"{path} is a folder with content. Set recursive to delete all of it.")
    changes, size = [], 0
    for change in removals(path, store):
        changes.append(change)
        size += len(change.before or b"") if isinstance(change, Write) else 0
        if len(changes) > MAX_ENTRIES or size > MAX_BYTES:
            limits = f"{MAX_ENTRIES} entries or {MAX_BYTES // 10**6} MB"
            raise ToolError(f"{path} holds over {limits}, too much to keep a copy of. Use bash.")
    return Plan(changes, f"Deleted {shown(path, workspace)}.")


def removals(path: str, store: Store) -> Iterator[Change]:
    """What it takes to delete `path`, content first."""
    kind = store.kind(path)
    if kind == "missing":
        raise ToolError(f"{path} does not exist.")
    if kind == "folder":
        for name in store.names(path):
            yield from removals(os.path.join(path, name), store)
    yield Write(path, store.read(path), None, keep=True) if kind == "file" else Remove(path)


TOOL = writing_tool("delete_file", DeleteFile, lambda args, workspace: [entry(args.path, workspace)], plan)
