"""The `write_file` tool."""

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.encoding import decode, encode, split_lines
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.rewrite import Rewriter, as_seen, ending_near, with_ending
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument

_REFUSALS = {
    "unread": "exists, and you have not read it",
    "forgotten": "exists, and its content is not in your context now",
    "part": "holds more than you have read",
    "changed": "has changed since you read it",
}


class WriteFile(Arguments, frozen=True):
    """Create a file, or replace one that you have read in full."""

    path: PathArgument
    content: str


def plan(args: WriteFile, workspace: Workspace) -> Plan:
    path = real(args.path, workspace)
    name = shown(path, workspace)
    before = store_of(workspace).read(path)
    if before is None:
        return Plan([Write(path, None, args.content.encode())], f"Created {name}.")
    state = Seen(workspace).state(path, before)
    if before and state != "whole":
        raise ToolError(
            f"{name} {_REFUSALS[state]}, so it was not replaced. Read all of it first, or use edit_file. "
            "To discard it unread, use delete_file."
        )
    old = decode(path, before)
    content = args.content.removeprefix("\ufeff") if before else args.content
    lines = split_lines(as_seen(content))
    lines = Rewriter(path, old).lines(split_lines(old), split_lines(as_seen(old)), lines, ending_near(old, 0))
    if "\r\n" in content:  # such endings are meant; without any, the file keeps its own
        lines = [
            with_ending(line, ending_near(sent, 0)) for line, sent in zip(lines, split_lines(content), strict=True)
        ]
    after = encode(path, "".join(lines), before)
    if after == before:
        return Plan([], f"{name} already holds this content.")
    return Plan([Write(path, before, after, keep=True)], f"Replaced {name}.", is_whole=True)


TOOL = writing_tool("write_file", WriteFile, lambda args, workspace: [real(args.path, workspace)], plan)
