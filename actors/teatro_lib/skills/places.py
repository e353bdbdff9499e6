"""Looks for skills, roles and commands in the project, then the home, then the package."""

import functools
import os
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.project import is_within
from teatro_lib.skills.document import Document, read_document

Kind = Literal["skills", "roles", "commands"]
Origin = Literal["project", "home", "built-in"]

BUILT_IN = os.path.join(os.path.dirname(__file__), "builtin")
MAIN_FILE = "SKILL.md"
MAX_ENTRIES = 1000


class Entry(Struct, frozen=True):
    """`location` is the file or folder as it is listed. `path` is the real path of the text, and `folder` that of a
    skill's own folder, if it has one. An entry with a `problem` cannot be read."""

    name: str
    origin: Origin
    location: str
    path: str
    folder: str = ""
    problem: str = ""

    def read(self) -> Document:
        if self.problem:
            raise UsageError(self.problem)
        return read_document(self.path)


def user_folders(home: Home, project: str, kind: Kind) -> dict[Origin, str]:
    own, shared = f"{project}/.teatro/{kind}", f"{home.path}/{kind}"
    return {"home": shared} if own == shared else {"project": own, "home": shared}


def user_entries(home: Home, project: str, kind: Kind) -> dict[str, Entry]:
    """Returns the entries by lower-case name. The project's shadow the home's."""
    found: dict[str, Entry] = {}
    for origin, folder in user_folders(home, project, kind).items():
        for entry in entries_in(folder, kind, origin, project):
            found.setdefault(entry.name, entry)
    return found


@functools.cache
def built_in_entries(kind: Kind) -> dict[str, Entry]:
    return {entry.name: entry for entry in entries_in(os.path.join(BUILT_IN, kind), kind, "built-in", "")}


def entries_in(folder: str, kind: Kind, origin: Origin, project: str) -> Iterator[Entry]:
    """Yields a folder's entries in order of name, so `NAME/SKILL.md` comes before `NAME.md`."""
    count = 0
    for listed in _listing(folder):
        location = os.path.join(folder, listed)
        name = listed.lower()
        if name.startswith(".") or name == "readme.md" or not name.isprintable():
            continue
        if name.endswith(".md") and not os.path.isdir(location):
            name, path, own = name[:-3], os.path.realpath(location), ""
        elif kind == "skills" and (main := main_file(_listing(location))):
            path, own = os.path.realpath(os.path.join(location, main)), os.path.realpath(location)
        else:
            continue
        count += 1
        problem = ""
        if count > MAX_ENTRIES:
            problem = f"{folder} holds more than {MAX_ENTRIES:,} {kind}. Remove some."
        elif origin == "project" and not (is_within(path, project) and is_within(own or path, project)):
            problem = f"{location} is reached through a link that leaves the project. Copy it in instead."
        elif origin == "project" and not path.lower().endswith(".md"):  # such as a link to keys.json
            problem = f"{location} links to a file that is not Markdown. Copy its text in instead."
        yield Entry(name, origin, location, path, own, problem)


def main_file(names: list[str]) -> str | None:
    return next((name for name in names if name.lower() == MAIN_FILE.lower()), None)


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
