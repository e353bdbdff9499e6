"""Reads the model's patches leniently: unified diffs, and the form that starts with `*** Begin Patch`."""

import re

from msgspec import Struct

from teatro_actors.executor.tool import ToolError
from teatro_lib.git.patch import HUNK, file_name, name_in_heading

# The second form in Lark, for providers that hold a model to a grammar.
GRAMMAR = r"""start: "*** Begin Patch\n" file+ "*** End Patch" "\n"?
file: "*** Add File: " NAME ADDED* | "*** Delete File: " NAME | "*** Update File: " NAME ("*** Move to: " NAME)? change*
change: ADDED | /[ -].*\n/ | /@@.*\n/ | "*** End of File\n"
ADDED: /\+.*\n/
NAME: /.+\n/
"""


class Hunk(Struct):
    """Lines end in a line feed. `start` is the index at which a unified diff expects `old`; `anchors` precede it."""

    old: list[str] = []
    new: list[str] = []
    start: int | None = None
    anchors: list[str] = []
    at_end: bool = False
    old_unended: bool = False
    new_unended: bool = False

    def add(self, line: str) -> None:
        """An empty line is context whose space was trimmed away."""
        if line[:1] != "+":
            self.old.append(line[1:] + "\n")
        if line[:1] != "-":
            self.new.append(line[1:] + "\n")


class FilePatch(Struct):
    """`path` is None for a new file, and `target` for a deleted one."""

    path: str | None
    target: str | None
    hunks: list[Hunk] = []


def parse_patch(patch: str) -> list[FilePatch]:
    lines = patch.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n")
    if len(lines) == 1 and "\r" in lines[0]:
        raise ToolError("The patch ends its lines with a bare carriage return. End them with a line feed.")
    first = next((line for line in lines if line.startswith(("*** ", "--- ", "diff "))), "")
    files = _parse_enveloped(lines) if first.startswith("*** ") else _parse_unified(lines)
    if not files:
        raise ToolError("The patch names no file. Send a unified diff, with ---, +++ and @@ lines.")
    return files


def _malformed(index: int, reason: str) -> ToolError:
    return ToolError(f"Line {index + 1} of the patch {reason}. Nothing was changed.")


def _parse_enveloped(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    for index, line in enumerate(lines):
        key, _, name = (part.strip() for part in line.partition(":"))
        marker = key if line.startswith("***") else ""
        if marker == "*** End Patch":
            if any(rest.startswith("***") for rest in lines[index + 1 :]):
                raise _malformed(index, "ends it, but more follows; send one patch a call")
            return files
        if marker in ("*** Add File", "*** Update File", "*** Delete File"):
            files.append(FilePatch(None if "Add" in key else name, None if "Delete" in key else name))
            continue
        if not files and marker in ("", "*** Begin Patch"):
            continue
        if not line and next((rest for rest in lines[index:] if rest), "").startswith("***"):
            continue
        if not files or files[-1].target is None:
            raise _malformed(index, "belongs to no file that is added or updated")
        file = files[-1]
        if marker == "*** Move to":
            file.target = name
        elif marker == "*** End of File" and file.hunks:
            file.hunks[-1].at_end = True
        elif line.startswith("@@"):
            if not file.hunks or file.hunks[-1].old or file.hunks[-1].new:
                file.hunks.append(Hunk())
            if anchor := re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@.*)?", "", line).strip():
                file.hunks[-1].anchors.append(anchor)
        elif line[:1] in ("", " ", "+", "-"):
            if not file.hunks:
                file.hunks.append(Hunk())
            file.hunks[-1].add("+" if not line and file.path is None else line)
        else:
            raise _malformed(index, "must start with a space, +, - or @@")
    raise ToolError("The patch lacks `*** End Patch`, so it may be cut short. Nothing was changed.")


def _parse_unified(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    index, awaits_header = 0, False
    while index < len(lines):
        line = lines[index]
        if line.startswith("@@"):
            if not files:
                raise _malformed(index, "comes before the --- and +++ lines that name a file")
            index = _read_hunk(lines, index, files[-1])
            continue
        if _is_header(lines, index):
            path, target = file_name(line[4:]), file_name(lines[index + 1][4:])
            if (path or "a/").startswith("a/") and (target or "b/").startswith("b/"):
                path, target = path and path[2:], target and target[2:]
            if path is None and target is None:
                raise _malformed(index, "names no file")
            if awaits_header:
                files[-1].path, files[-1].target = path, target
            else:  # outside git, two names are two copies of one file, as in `diff -u x.orig x`
                files.append(FilePatch(path and (target or path), target))
            index, awaits_header = index + 1, False
        elif line.startswith("diff --git "):
            name = (name_in_heading(line) or "").removeprefix("b/")
            files.append(FilePatch(name, name))
            awaits_header = True
        elif line.startswith(("GIT binary patch", "Binary files ", "copy from ", "old mode ")) or re.match(
            "new file mode (?!100644)", line
        ):
            raise _malformed(index, "is about a binary file, a copy, a link or a mode; do that part with bash")
        elif awaits_header and line.startswith(("rename from ", "new file ")):
            files[-1].path = file_name(line[12:]) if line.startswith("rename") else None
        elif awaits_header and line.startswith(("rename to ", "deleted file ")):
            files[-1].target = file_name(line[10:]) if line.startswith("rename") else None
        elif files and line[:1] in ("+", "-") and line != "-- ":
            raise _malformed(index, "is a change outside any hunk; each line of a hunk starts with a space, + or -")
        index += 1
    return files


def _is_header(lines: list[str], index: int) -> bool:
    return [line[:4] for line in lines[index : index + 2]] == ["--- ", "+++ "]


def _read_hunk(lines: list[str], index: int, file: FilePatch) -> int:
    """Models miscount, so a header's counts only settle whether a blank line or a --- and +++ pair is content."""
    numbers = HUNK.match(lines[index])
    hunk = Hunk()
    old_count, new_count = (int(numbers[2] or 1), int(numbers[4] or 1)) if numbers else (0, 0)
    index += 1
    while index < len(lines) and lines[index][:1] in ("", " ", "+", "-", "\\"):
        line = lines[index]
        counted = len(hunk.old) < old_count or len(hunk.new) < new_count
        last_pair = (len(hunk.old) + 1, len(hunk.new) + 1) == (old_count, new_count)
        if _is_header(lines, index) and (
            not counted or ("".join(lines[index + 2 : index + 3]).startswith("@@") and not last_pair)
        ):
            break
        if not counted and (line in ("", "-- ") or (numbers and line[1:].isspace() and line[0] == " ")):
            following = next((at for at in range(index + 1, len(lines)) if lines[at].strip()), None)
            if following is None or lines[following][0] not in " +-" or _is_header(lines, following):
                break
        if line.startswith("\\"):
            hunk.old_unended |= lines[index - 1][:1] != "+"
            hunk.new_unended |= lines[index - 1][:1] != "-"
            hunk.at_end = True
        else:
            hunk.add(line)
        index += 1
    if numbers:
        hunk.start = max(0, int(numbers[1]) - bool(hunk.old))
    file.hunks.append(hunk)
    return index
