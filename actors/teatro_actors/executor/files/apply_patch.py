"""The `apply_patch` tool."""

import os
from typing import Annotated, ClassVar

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.encoding import decode, encode, readable, split_lines
from teatro_actors.executor.files.lookup import existing
from teatro_actors.executor.files.matching import MatchError, check_structure, find_lines
from teatro_actors.executor.files.patch_format import GRAMMAR, FilePatch, Hunk, parse_patch
from teatro_actors.executor.files.paths import entry, real, shown
from teatro_actors.executor.files.rewrite import Rewriter, as_seen, ending_near, with_ending
from teatro_actors.executor.files.store import Change, Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import UNLISTED


class ApplyPatch(Arguments, frozen=True):
    """Change, add, delete or rename several files, all or none. Takes a unified diff or a `*** Begin Patch` block."""

    grammar: ClassVar[str] = GRAMMAR

    patch: str
    folder: Annotated[str, UNLISTED] = ""  # The paths of a patch that came through the shell start from there.


def _ends(file: FilePatch, folder: str, workspace: Workspace) -> tuple[str | None, str | None]:
    resolve = entry if file.path != file.target else real if folder else existing
    names = (
        name and (name if name.startswith("~") else os.path.join(folder, name)) for name in (file.path, file.target)
    )
    path, target = (None if name is None else resolve(name, workspace) for name in names)
    return path, target


def targets(args: ApplyPatch, workspace: Workspace) -> list[str]:
    return [path for file in parse_patch(args.patch) for path in _ends(file, args.folder, workspace) if path]


def plan(args: ApplyPatch, workspace: Workspace) -> Plan:
    store = store_of(workspace)
    original: dict[str, bytes | None] = {}
    current: dict[str, bytes | None] = {}
    origins: dict[str, str] = {}
    discarded, report = set(), []
    for file in parse_patch(args.patch):
        path, target = _ends(file, args.folder, workspace)
        for end in (path, target):
            if end and end not in current:
                if store.kind(end) == "link":
                    raise ToolError(f"{end} is a link. Use move_file or delete_file for it. Nothing was changed.")
                original[end] = current[end] = store.read(end)
        before = current[path] if path else b""
        if before is None:
            raise ToolError(f"{path} does not exist. Nothing was changed.")
        if target and target != path and current[target] is not None:
            raise ToolError(f"{target} already exists. Update it, or delete it first. Nothing was changed.")
        after, exact = _patched(path or target or "", before, file.hunks)
        if path:
            current[path] = None
        if target:
            current[target] = after
            if path and path != target:
                origins[target] = origins.get(path, path)
        elif path:
            if file.hunks and readable(after):
                raise ToolError(f"{path} holds more than the patch deletes. Nothing was changed.")
            discarded.add(path)
        verb = "Created" if not path else "Deleted" if not target else "Updated" if path == target else "Renamed to"
        report.append(f"{verb} {shown(target or path or '', workspace)}{'' if exact else ' (whitespace ignored)'}")
    writes = [
        Write(
            path, original[path], data, path in discarded, origins[path] if original.get(origins.get(path, "")) else ""
        )
        for path, data in current.items()
        if data != original[path]
    ]
    if not writes:
        raise ToolError("This patch would change nothing.")
    # Deletions come last: a renamed file takes its metadata from the old one.
    changes: list[Change] = [*sorted(writes, key=lambda write: write.after is None)]
    if args.folder not in ("", workspace.folder):
        report.append(f"[The shell is still in {workspace.folder}.]")
    return Plan(changes, "\n".join(report))


def _patched(path: str, before: bytes, hunks: list[Hunk]) -> tuple[bytes, bool]:
    """The new content, and whether every hunk matched exactly."""
    if not hunks:
        return before, True
    content = decode(path, before)
    ended = content[-1:] in ("", "\n")
    if not ended:
        content += ending_near(content, len(content))
    lines, view = split_lines(content), split_lines(as_seen(content))
    rewriter, result = Rewriter(path, content), []
    at, drift, all_exact = 0, 0, True
    for number, hunk in enumerate(hunks, 1):
        if hunk.start == 0:  # diff shows a byte order mark as part of the first line
            for side in (hunk.old, hunk.new) if before else ():
                side[:1] = [line.removeprefix("\ufeff") for line in side[:1]]
        try:
            start, exact = _locate(view, hunk, at, drift)
            if not exact:
                check_structure(view[start : start + len(hunk.old)], hunk.old, hunk.new)
        except MatchError as error:
            raise error.explained(path, readable(before), f"Hunk {number} of {path} failed.") from None
        stop = start + len(hunk.old)
        ending = ending_near(lines[min(start, len(lines) - 1)], 0) if lines else "\n"
        result += lines[at:start] + rewriter.lines(lines[start:stop], hunk.old, hunk.new, ending)
        at, all_exact = stop, all_exact and exact
        if hunk.start is not None:
            drift = start - hunk.start
        if hunk.old_unended or hunk.new_unended:
            ended = not hunk.new_unended
    result += lines[at:]
    if result and not ended:
        result[-1] = with_ending(result[-1], "")
    return encode(path, "".join(result), before), all_exact


def _locate(view: list[str], hunk: Hunk, at: int, drift: int) -> tuple[int, bool]:
    """Where a hunk starts, at or after `at`. Of several places that fit, only a line number or an anchor picks one."""
    for anchor in hunk.anchors:
        rest = range(at, len(view))
        found = next((index for index in rest if view[index].strip() == anchor), None)
        if found is None:
            found = next((index for index in rest if view[index].lstrip().startswith(anchor)), None)
        if found is None:
            raise MatchError("The line that its @@ names is not in the file, after the previous hunk.")
        at = found if hunk.old else found + 1
    expected = None if hunk.start is None else hunk.start + drift
    if not hunk.old:
        if expected is not None and not at <= expected <= len(view):
            raise MatchError("Its line number is out of order or past the end.")
        return (expected if expected is not None else at if hunk.anchors else len(view)), True
    if hunk.at_end:
        at = max(at, len(view) - len(hunk.old))
    if expected is not None and expected >= at and view[expected : expected + len(hunk.old)] == hunk.old:
        return expected, True
    for loosely in (False, True):
        places = [at + index for index in find_lines(view[at:], hunk.old, loosely)]
        if expected is not None and expected in places:
            return expected, not loosely
        if len(places) == 1 or (places and hunk.anchors):
            return places[0], not loosely
        if places:
            numbers = ", ".join(str(place + 1) for place in places[:10])
            raise MatchError(f"It fits {len(places)} places, starting at lines {numbers}. Give it more context.")
    raise MatchError("Its context and removed lines are not in the file, after the previous hunk.", hunk.old)


TOOL = writing_tool("apply_patch", ApplyPatch, targets, plan)
