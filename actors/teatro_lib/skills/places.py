"""Looks for skills, roles and commands in the project, then the home, then the package."""

import functools
import os
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.project import is_within
from teatro_lib.skills.document import Document, read_document

Kind = Literal["skills", "roles", "commands", "agents"]
Origin = Literal["project", "home", "plugin", "built-in"]

BUILT_IN = os.path.join(os.path.dirname(__file__), "builtin")
MAIN_FILE = "SKILL.md"
MAX_ENTRIES = 1000


class Entry(Struct, frozen=True):
    """`location` is the file or folder as it is listed. `path` is the real path of the text, and `folder` that of a
    skill's own folder, if it has one. An entry with a `problem` cannot be read. A `foreign` one has another
    agent's format, in which a plugin's `variables` are filled in."""

    name: str
    origin: Origin
    location: str
    path: str
    folder: str = ""
    problem: str = ""
    foreign: bool = False
    variables: dict[str, str] = {}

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
    count, real = 0, os.path.realpath(folder)
    for listed in _listing(folder):
        location = os.path.join(folder, listed)
        name = listed.lower()
        if name.startswith(".") or name == "readme.md" or not name.isprintable():
            continue
        if name.endswith(".md") and not os.path.isdir(location):
            name, path, own = name[:-3], _resolved(real, listed), ""
        elif kind == "skills" and (main := main_file(_listing(location))):
            own = _resolved(real, listed)
            path = _resolved(own, main)
        else:
            continue
        count += 1
        entry = Entry(name, origin, location, path, own)
        yield checked_entry(entry, project, folder if count > MAX_ENTRIES else "", kind)


def checked_entry(entry: Entry, project: str, full_folder: str, kind: Kind) -> Entry:
    """Gives an entry its `problem`, if it has one. `full_folder` is its folder if that has too many."""
    path, location = entry.path, entry.location
    if full_folder:
        return replace(entry, problem=f"{full_folder} holds more than {MAX_ENTRIES:,} {kind}. Remove some.")
    if entry.origin != "project":
        return entry
    if not (is_within(path, project) and is_within(entry.folder or path, project)):
        problem = f"{location} is reached through a link that leaves the project. Copy it in instead."
        return replace(entry, problem=problem)
    if not path.lower().endswith(".md"):  # such as a link to keys.json
        return replace(entry, problem=f"{location} links to a file that is not Markdown. Copy its text in instead.")
    return entry


def main_file(names: list[str]) -> str | None:
    return next((name for name in names if name.lower() == MAIN_FILE.lower()), None)


def _resolved(real_folder: str, name: str) -> str:
    """This costs less than resolving every part of the path again."""
    path = os.path.join(real_folder, name)
    return os.path.realpath(path) if os.path.islink(path) else path


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
