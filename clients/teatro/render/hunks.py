"""Groups a unified diff into files and blocks. No line of it is dropped, since it may be up for approval."""

import os
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from teatro.plain_text import printable
from teatro_lib.git.patch import read_lines

Row = TypeVar("Row")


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
    files: list[FileDiff[str]] = [FileDiff("")]
    previous = ""
    for kind, text, old, new in read_lines(printable(diff).removesuffix("\n").split("\n")):
        blocks = files[-1].blocks
        if kind == "same" or kind == "change":
            if blocks[-1].kind != kind:
                blocks.append(Block(kind, old, new))
            (blocks[-1].old if text[0] == "-" else blocks[-1].new).append(text[1:])
        elif kind == "header" and text.startswith("+++ ") and previous.startswith("--- "):
            blocks.pop()  # the line before is the first half of this header
            files.append(FileDiff(path_of(previous[4:], text[4:])))
        else:
            blocks.append(Block("note", new=[text]))
        previous = text if kind == "header" else ""
    return [file for file in files if file.path or file.blocks]


def path_of(before: str, after: str) -> str:
    old, new = before.removeprefix("a/"), after.removeprefix("b/")
    return old if new in (old, os.devnull) else new if old == os.devnull else f"{old} → {new}"
