"""The `move_file` tool."""

from msgspec.structs import replace

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.delete_file import removals
from teatro_actors.executor.files.paths import entry, is_left_out, shown
from teatro_actors.executor.files.store import Change, Move
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_core.util.project import is_within
from teatro_lib.toolkit.spec import PathArgument


class MoveFile(Arguments, frozen=True):
    """Move or rename a file, link or folder. `target` is its new path; `overwrite` lets it replace a file."""

    source: PathArgument
    target: PathArgument
    overwrite: bool = False


def targets(args: MoveFile, workspace: Workspace) -> list[str]:
    return [entry(args.source, workspace), entry(args.target, workspace)]


def plan(args: MoveFile, workspace: Workspace) -> Plan:
    source, target = targets(args, workspace)
    store = store_of(workspace)
    if store.kind(source) == "missing":
        raise ToolError(f"{source} does not exist.")
    if is_within(target, source) or is_within(workspace.options.folder, source):
        raise ToolError(f"{source} cannot move into itself, or from under this task.")
    if workspace.options.policy.hidden and _holds_hidden(source, workspace):
        raise ToolError(f"{source} holds files that the policy hides, so it cannot be moved.")
    changes: list[Change] = []
    kind = store.kind(target)
    if kind == "folder" or (args.target.endswith("/") and store.kind(source) != "folder"):
        raise ToolError(f"{args.target} names a folder. Give the whole new path, with the name.")
    if kind != "missing":
        if not args.overwrite:
            raise ToolError(f"{target} already exists. Set overwrite to replace it.")
        changes += removals(target, store)
    return Plan([*changes, Move(source, target)], f"Moved {shown(source, workspace)} to {shown(target, workspace)}.")


def _holds_hidden(path: str, workspace: Workspace) -> bool:
    """Under another path, a hidden file might no longer match the pattern that hides it."""
    store = store_of(workspace)
    names = store.names(path) if store.kind(path) == "folder" else []
    return is_left_out(path, workspace) or any(_holds_hidden(f"{path}/{name}", workspace) for name in names)


TOOL = replace(writing_tool("move_file", MoveFile, targets, plan), traits=("moves_code",))
