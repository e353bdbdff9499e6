"""What came of reading one file of another agent."""

from typing import Literal

from msgspec import Struct


class Skipped(Struct, frozen=True):
    entry: str
    reason: str


class Reading(Struct, frozen=True, kw_only=True):
    """`honoured` counts the file's entries that apply, and `waiting` those that will once it is trusted.

    `when` says when the model gets the file, if that is not at the start.
    """

    path: str
    kind: Literal["instructions", "skill", "command", "subagent", "mcp", "permissions", "hooks", "plugin"]
    honoured: int = 0
    waiting: int = 0
    when: str = ""
    skipped: tuple[Skipped, ...] = ()
