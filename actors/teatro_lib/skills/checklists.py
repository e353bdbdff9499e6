"""Roles: the checklists that the model is shown when a phase of its plan begins."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.skills.places import Entry, built_in_entries, user_entries

MAX_CHECKLIST_LENGTH = 1500


def roles(home: Home, project: str) -> dict[str, str]:
    """Returns every role's checklist by name. An unreadable file is skipped; `teatro skills list` names it."""
    return _built_in() | _checklists(user_entries(home, project, "roles"))


def custom_roles(home: Home, project: str) -> list[str]:
    """Names the roles that the `plan` tool's own description does not."""
    entries = user_entries(home, project, "roles")
    return [name for name, entry in entries.items() if not entry.problem and name not in built_in_entries("roles")]


@functools.cache
def _built_in() -> dict[str, str]:
    return _checklists(built_in_entries("roles"))


def _checklists(entries: Mapping[str, Entry]) -> dict[str, str]:
    found = {}
    for name, entry in entries.items():
        with suppress(UsageError):
            found[name] = _shortened(_best_practices(entry.read().body))
    return found


def _best_practices(body: str) -> str:
    """Returns the "Best practices" section with its subsections, or else the whole body."""
    if "practices" not in body.lower():
        return body
    section: list[str] = []
    level, fenced = 0, False
    for line in body.split("\n"):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        heading = None if fenced else re.match(r"(#{1,6})\s(.*)", line)
        if level and heading and len(heading[1]) <= level:
            break
        if level:
            section.append(line)
        elif heading and heading[2].lower().strip(" \t*:#").split() == ["best", "practices"]:
            level = len(heading[1])
    return "\n".join(section).strip() or body


def _shortened(text: str) -> str:
    """Cuts at the end of a line or a word, since half of a token would get past the redactor."""
    if len(text) <= MAX_CHECKLIST_LENGTH:
        return text
    start = text[: MAX_CHECKLIST_LENGTH + 1]
    lines = start.rpartition("\n")[0]
    return (lines if len(lines) > MAX_CHECKLIST_LENGTH // 2 else start.rpartition(" ")[0]).rstrip()
