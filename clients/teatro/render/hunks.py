"""A unified diff as files and blocks. No line of it is dropped, since it may be up for approval."""

import os
import re
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from teatro.plain_text import printable

Row = TypeVar("Row")
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


class Block(Struct, Generic[Row], rename="camel"):
    """A `same` block has its lines in `new` alone, and a `note` one line of text. The starts are line numbers."""

    kind: Literal["same", "change", "note"]
    old_start: int = 0
    new_start: int = 0
    old: list[Row] = []
    new: list[Row] = []


class FileDiff(Struct, Generic[Row]):
    path: str
    blocks: list[Block[Row]] = []


def read_diff(diff: str) -> list[FileDiff[str]]:
    lines = printable(diff).removesuffix("\n").split("\n")
    files: list[FileDiff[str]] = [FileDiff("")]
    old = new = old_left = new_left = at = 0
    while at < len(lines):
        line, following, blocks = lines[at], "".join(lines[at + 1 : at + 2]), files[-1].blocks
        at += 1
        in_old, in_new = line[:1] in (" ", "-"), line[:1] in (" ", "+")
        if (in_old or in_new) and old_left >= in_old and new_left >= in_new:
            kind: Literal["same", "change"] = "same" if in_old and in_new else "change"
            if blocks[-1].kind != kind:
                blocks.append(Block(kind, old, new))
            (blocks[-1].new if in_new else blocks[-1].old).append(line[1:])
            old, new, old_left, new_left = old + in_old, new + in_new, old_left - in_old, new_left - in_new
        elif line.startswith("--- ") and following.startswith("+++ "):
            files.append(FileDiff(_path(line[4:], following[4:])))
            at, old_left, new_left = at + 1, 0, 0
        else:
            if hunk := _HUNK.match(line):
                old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            blocks.append(Block("note", new=[line]))
    return [file for file in files if file.path or file.blocks]


def _path(before: str, after: str) -> str:
    old, new = before.removeprefix("a/"), after.removeprefix("b/")
    return old if new in (old, os.devnull) else new if old == os.devnull else f"{old} → {new}"
