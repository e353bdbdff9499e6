"""The `edit_file` tool."""

import re

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.document import Document
from teatro_actors.executor.files.encoding import decode, encode, readable
from teatro_actors.executor.files.lookup import existing
from teatro_actors.executor.files.matching import MatchError
from teatro_actors.executor.files.named_lines import NamedLines
from teatro_actors.executor.files.numbering import Numbering
from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_core.util.wording import counted
from teatro_lib.toolkit.spec import PathArgument

ONE_PLACE = (
    "Give at least one edit, each with one place: text to `find`, `lines`, `after` or `before`. "
    "To fill an empty file, use write_file."
)


class Edit(Arguments, frozen=True, kw_only=True):
    find: str = ""
    lines: str = ""
    after: str = ""
    before: str = ""
    replace: str
    all: bool = False


class EditFile(Arguments, frozen=True):
    """Each edit puts replace at find (unique, or set all), lines ("7-9" as last read; cheapest), or after/before a
    line (number or text). All or none."""

    path: PathArgument
    edits: list[Edit]


def plan(args: EditFile, workspace: Workspace) -> Plan:
    path = existing(args.path, workspace)
    before = store_of(workspace).read(path)
    if before is None:
        raise ToolError(f"{path} does not exist. Create it with write_file.")
    if not args.edits or not all(map(_has_one_place, args.edits)):
        raise ToolError(ONE_PLACE)
    changed = Seen(workspace).state(path, before) == "changed"
    stale = " The file had changed since you read it." if changed else ""
    document = Document(path, decode(path, before), [text for edit in args.edits if (text := _searched(edit))])
    named = NamedLines(path, before, Numbering(workspace))
    named.require_known(edit.lines or edit.after or edit.before for edit in args.edits if not _searched(edit))
    places, notes = 0, ""
    for number, edit in enumerate(args.edits, 1):
        try:
            count, exact = _make(edit, document, named)
        except MatchError as error:
            is_ambiguous = _searched(edit) and not error.wanted
            earlier = " Lines are as the earlier edits would leave them." if number > 1 and is_ambiguous else ""
            raise error.explained(path, readable(before), f"Edit {number} failed.{stale}{earlier}") from None
        places += count
        if not exact:
            notes += f" Edit {number} matched only with whitespace ignored; the file's indentation was kept."
    after = encode(path, document.content, before)
    if after == before:
        raise ToolError("These edits would leave the file as it is.")
    splices = document.splices()
    notes += named.warning(splices)
    summary = f"Edited {shown(path, workspace)} in {counted(places, 'place')}.{notes}{stale}"
    return Plan([Write(path, before, after)], summary, splices=splices, cuts=sorted(named.cuts))


def _has_one_place(edit: Edit) -> bool:
    """`lines` may come with a `find` of as many lines, which then says the same and decides."""
    if edit.find and (match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", edit.lines)):
        is_same = int(match[2] or match[1]) - int(match[1]) == edit.find.removesuffix("\n").count("\n")
        return is_same and not (edit.after or edit.before or edit.all)
    return sum(map(bool, (edit.find, edit.lines, edit.after, edit.before))) == 1


def _searched(edit: Edit) -> str:
    """Returns the text that an edit looks for, or nothing if it goes by number."""
    anchor = edit.after or edit.before
    return edit.find or ("" if anchor.isdecimal() else anchor)


def _make(edit: Edit, document: Document, named: NamedLines) -> tuple[int, bool]:
    """Returns how many places changed, and whether they matched exactly."""
    if edit.find:
        return document.replace_text(edit.find, edit.replace, edit.all)
    if re.match(r"\d+\|", edit.replace) and named.lacks_such_lines:
        raise MatchError("Its `replace` starts with a line number, such as `12|`. Give the lines without those.")
    if edit.lines:
        document.replace_lines(named.replaced(edit.lines), edit.replace)
    elif anchor := _searched(edit):
        document.insert_beside(anchor, edit.replace, is_after=bool(edit.after))
    else:
        document.insert_after_line(named.gap(edit.after or edit.before, is_after=bool(edit.after)), edit.replace)
    return 1, True


TOOL = writing_tool("edit_file", EditFile, lambda args, workspace: [existing(args.path, workspace)], plan)
