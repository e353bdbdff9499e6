"""Builds the tool calls and the goal for a refactoring."""

import os
from typing import Annotated

from msgspec import Meta

from teatro_core.runtime.errors import NotFoundError

SPLIT_GOAL = """\
Split the file {path} into smaller modules, each with one job.

- Start with the outline tool, and read the file.
- Move code as it is, and change no behaviour. For TypeScript, the refactor tool moves declarations.
- Keep compatibility exports: the file stays, and every name that can be imported from it now must still be importable \
from it afterwards, so export again what you move.
- Make no import cycle, and overwrite no file that exists.
- Check the result with read_lints. End by saying what went where."""


def rename(old: str, new: str, *, file: str = "", line: Annotated[int, Meta(ge=0)] = 0) -> dict[str, object]:
    """Returns the arguments for the `refactor` tool, as `move` and `extract` do."""
    return {"action": "rename", "symbol": old, "to": new, "path": file, "line": line}


def move(symbol: str, source: str, target: str) -> dict[str, object]:
    return {"action": "move", "symbol": symbol, "path": source, "to": target}


def extract(file: str, name: str) -> dict[str, object]:
    return {"action": "extract", "symbol": name, "path": file}


def split_goal(path: str, folder: str) -> str:
    if not os.path.isfile(os.path.join(folder, os.path.expanduser(path))):
        raise NotFoundError(f"There is no file {path} to split.")
    return SPLIT_GOAL.format(path=path)
