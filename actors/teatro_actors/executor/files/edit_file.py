"""The `edit_file` tool."""

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.encoding import decode, encode, readable
from teatro_actors.executor.files.matching import MatchError, replace_text
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument


class Edit(Arguments, frozen=True):
    find: str
    replace: str
    all: bool = False


class EditFile(Arguments, frozen=True):
    """Replace text. Edits apply in order, all or none. Each find must match once, unless all is set."""

    path: PathArgument
    edits: list[Edit]


def plan(args: EditFile, workspace: Workspace) -> Plan:
    path = real(args.path, workspace)
    before = store_of(workspace).read(path)
    if before is None:
        raise ToolError(f"{path} does not exist. Create it with write_file.")
    if not args.edits or not all(edit.find for edit in args.edits):
        raise ToolError("Give at least one edit, each with text to `find`. To fill an empty file, use write_file.")
    changed = Seen(workspace).state(path, before) == "changed"
    stale = " The file had changed since you read it." if changed else ""
    content, places, notes = decode(path, before), 0, ""
    for number, edit in enumerate(args.edits, 1):
        try:
            content, count, exact = replace_text(path, content, edit.find, edit.replace, edit.all)
        except MatchError as error:
            earlier = " Lines are as the earlier edits would leave them." if number > 1 and not error.wanted else ""
            raise error.explained(path, readable(before), f"Edit {number} failed.{stale}{earlier}") from None
        places += count
        if not exact:
            notes += f" Edit {number} matched only with whitespace ignored; the file's indentation was kept."
    after = encode(path, content, before)
    if after == before:
        raise ToolError("These edits would leave the file as it is.")
    summary = f"Edited {shown(path, workspace)} in {places} place{'s' if places > 1 else ''}.{notes}{stale}"
    return Plan([Write(path, before, after)], summary)


TOOL = writing_tool("edit_file", EditFile, lambda args, workspace: [real(args.path, workspace)], plan)
