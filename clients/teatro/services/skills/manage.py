"""Lists, installs, refreshes and removes skills. What the user wrote or changed is never deleted."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from teatro.services.skills.sources import Package, Source, Tree, opened, parse_source, slug, write_files
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_record, settings_lock, write_text
from teatro_core.util.project import is_within
from teatro_core.util.wording import first_few
from teatro_lib.other_agents.skill_files import all_skills, places_in
from teatro_lib.skills.library import no_such_skill
from teatro_lib.skills.places import Entry, Origin, built_in_entries, entries_in, user_entries, user_folders

# Sources are kept in the home, so that a cloned project cannot choose what a refresh fetches or copies.
RECORDS = "skill-sources.json"
BACKUPS = "replaced-skills"


class Row(Struct, frozen=True, rename="camel"):
    name: str
    source: Origin
    active: bool
    description: str
    path: str
    installed_from: str
    problem: str


class Change(Struct, frozen=True, rename="camel"):
    """What became of one skill. `backup` is where the user's own version went."""

    name: str
    status: Literal["installed", "updated", "unchanged", "removed", "failed"]
    path: str
    backup: str = ""
    left_out: list[str] = []
    error: str = ""


class _Record(Struct, frozen=True):
    source: Source
    digest: str | None


class SkillStore:
    """The skills of one project and its user. `variables` are the user's environment."""

    def __init__(self, home: Home, project: str, variables: Mapping[str, str]) -> None:
        self._home, self._project, self._variables = home, project, variables
        self._folders = user_folders(home, project, "skills")

    def rows(self, enabled: Collection[str]) -> list[Row]:
        records, active = self._records(), {name.lower() for name in enabled}
        rows, places = [], places_in(self._home, self._project, self._project, self._variables)
        for name, skill in sorted(all_skills(places).items()):
            description, problem = _examined(skill)
            source = str(records[skill.location].source) if skill.location in records else ""
            is_active = name in active and not problem
            rows.append(Row(name, skill.origin, is_active, description, skill.location, source, problem))
        return rows

    def role_problems(self) -> list[str]:
        entries = user_entries(self._home, self._project, "roles").values()
        return [problem for _, problem in map(_examined, entries) if problem]

    def install(
        self,
        text: str,
        folder: str,
        names: Sequence[str] = (),
        *,
        every: bool = False,
        in_project: bool = False,
        force: bool = False,
    ) -> list[Change]:
        """A relative path starts from `folder`. A source with several skills needs `names` or `every`."""
        source, named = parse_source(text, folder)
        origin: Origin = "project" if in_project and "project" in self._folders else "home"
        with opened(source, self._variables) as tree:
            chosen = _choose(tree.skills(source.inside), [*names, *filter(None, [named])], every, source)
            changes = []
            for name, main in chosen.items():
                try:
                    changes.append(self._put(tree.package(name, main), origin, force))
                except TeatroError as error:
                    if len(chosen) == 1:
                        raise
                    changes.append(Change(name, "failed", "", error=str(error)))
            return changes

    def refresh(self, names: Sequence[str] = (), force: bool = False) -> list[Change]:
        """Fetches skills again, by default all installed ones. One that fails does not stop the rest."""
        records = self._records()
        installed = [skill for origin in self._folders for skill in self._entries(origin) if skill.location in records]
        wanted = {self._find(name, None).name for name in names}
        if unknown := wanted - {skill.name for skill in installed}:
            raise UsageError(f"{min(unknown)} was not added by `teatro skills install`, so its source is not known.")
        changes = []
        trees: dict[Source, Tree] = {}
        with ExitStack() as stack:
            for skill in (skill for skill in installed if not wanted or skill.name in wanted):
                source = records[skill.location].source
                whole = Source(source.address, source.ref)
                try:
                    if whole not in trees:
                        trees[whole] = stack.enter_context(opened(whole, self._variables))
                    changes.append(self._put(trees[whole].package(skill.name, source.inside), skill.origin, force))
                except TeatroError as error:
                    changes.append(Change(skill.name, "failed", skill.location, error=str(error)))
        return changes

    def remove(self, name: str, origin: Origin | None = None) -> Change:
        """Removes a skill, by default the one in use. One that was changed is moved to the backups."""
        skill = self._find(name, origin)
        with self._changing(skill.origin) as (records, scratch):
            record = records.pop(skill.location, None)
            backup = ""
            if record and record.digest == _digest(skill.location):
                os.rename(skill.location, os.path.join(scratch, "old"))
            else:
                backup = self._back_up([skill.location])
            return Change(skill.name, "removed", skill.location, backup)

    def _put(self, package: Package, origin: Origin, force: bool) -> Change:
        name, target = package.name, os.path.join(self._folders[origin], package.name)
        with self._changing(origin) as (records, scratch):
            draft = os.path.join(scratch, "new")
            write_files(package.files, draft)
            fresh = _Record(package.source, _digest(draft))
            others = {skill.location for skill in self._entries(origin) if skill.name == name}
            present = sorted(others | ({target} if os.path.lexists(target) else set()))
            record = records.get(target)
            digest = _digest(target) if present == [target] else None
            if digest == fresh.digest or (present == [target] and record == fresh and not force):
                records[target] = fresh
                return Change(name, "unchanged", target)
            backup = ""
            if record and record.digest == digest and (force or record.source.address == package.source.address):
                os.rename(target, os.path.join(scratch, "old"))
            elif present and force:
                backup = self._back_up(present)
            elif present:
                raise UsageError(f"{present[0]} {_conflict(record, digest)}. Add --force to replace it.")
            os.rename(draft, target)
            records[target] = fresh
            return Change(name, "updated" if present else "installed", target, backup, package.left_out)

    @contextmanager
    def _changing(self, origin: Origin) -> Iterator[tuple[dict[str, _Record], str]]:
        """Gives the records, which it then saves, and a hidden folder from which a skill can be renamed into place."""
        folder = self._folders[origin]
        if origin == "project" and not is_within(os.path.realpath(folder), self._project):
            raise UsageError(f"{folder} leads out of the project through a link. Make it a folder.")
        with settings_lock(self._home):
            records = self._records()
            try:
                os.makedirs(folder, exist_ok=True)
                with tempfile.TemporaryDirectory(prefix=".changing-", dir=folder) as scratch:
                    yield records, scratch
            except OSError as error:
                raise TeatroError(f"Cannot change the skills in {folder}: {error.strerror or error}.") from None
            text = msgspec.json.format(msgspec.json.encode(records)).decode()
            write_text(self._home.file(RECORDS), text + "\n", private=True)

    def _records(self) -> dict[str, _Record]:
        remedy = "Delete it; the skills stay, without sources."
        return read_record(self._home.file(RECORDS), dict[str, _Record], remedy, 16 * 1024**2)

    def _entries(self, origin: Origin) -> Iterator[Entry]:
        return entries_in(self._folders[origin], "skills", origin, self._project)

    def _find(self, name: str, origin: Origin | None) -> Entry:
        name = name.strip().lower()
        folders = {each: folder for each, folder in self._folders.items() if origin in (None, each)} or self._folders
        skills = [skill for each in folders for skill in self._entries(each)]
        if found := next((skill for skill in skills if skill.name == name), None):
            return found
        other = all_skills(places_in(self._home, self._project, self._project, self._variables)).get(name)
        if other and other.foreign:
            raise UsageError(f"{other.location} belongs to another agent or a plugin, so Teatro does not change it.")
        if name in built_in_entries("skills"):
            raise UsageError(f"{name} is built in. A skill of your own with that name takes its place.")
        raise NotFoundError(no_such_skill(name, (skill.name for skill in skills), folders.values()))

    def _back_up(self, paths: Sequence[str]) -> str:
        os.makedirs(self._home.file(BACKUPS), exist_ok=True)
        folder = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=self._home.file(BACKUPS))
        for path in paths:
            shutil.move(path, os.path.join(folder, os.path.basename(path)))
        return folder


def _examined(entry: Entry) -> tuple[str, str]:
    """Returns the description and the problem, of which one is empty."""
    try:
        return entry.read().description, ""
    except UsageError as error:
        return "", str(error)


def _choose(found: dict[str, str], names: Sequence[str], every: bool, source: Source) -> dict[str, str]:
    if not found:
        raise NotFoundError(f"{source} holds no skill. A skill is a folder with a SKILL.md, or one Markdown file.")
    offered = first_few(sorted(found), 50)
    aliases = {slug(os.path.basename(os.path.dirname(main))): name for name, main in found.items() if "/" in main}
    aliases |= {name: name for name in found}
    if missing := [name for name in names if slug(name) not in aliases]:
        raise NotFoundError(f"{source} has no skill {missing[0]!r}. It has: {offered}.")
    if names:
        return {aliases[slug(name)]: found[aliases[slug(name)]] for name in names}
    at_the_top = {name: main for name, main in found.items() if os.path.dirname(main) == source.inside}
    if not (every or at_the_top or len(found) == 1):
        raise UsageError(f"{source} holds {len(found)} skills: {offered}. Choose with --skill NAME, or add --all.")
    return found if every else at_the_top or found


def _conflict(record: _Record | None, digest: str | None) -> str:
    if record is None:
        return "exists already, and was not added by `teatro skills install`"
    return f"came from {record.source}" if record.digest == digest else "has changes of yours"


def _digest(location: str) -> str | None:
    """Hashes every file's name and content. Returns None for anything but a folder of plain files."""
    if os.path.islink(location) or not os.path.isdir(location):
        return None
    whole = hashlib.sha256()
    for folder, folders, files in os.walk(location):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in (*folders, *sorted(name for name in files if name != ".DS_Store")):
            path = os.path.join(folder, name)
            if os.path.islink(path) or not (name in folders or os.path.isfile(path)):
                return None
            whole.update(os.fsencode(os.path.relpath(path, location)) + b"\0")
            if name not in folders:
                with open(path, "rb") as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
