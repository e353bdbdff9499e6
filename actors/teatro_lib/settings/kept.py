"""The home's copy of each project's restrictions.

Commands and git can write to `.teatro/`, so a restriction that leaves its file stays in force until the user accepts
that. This module holds the copy and compares it; `layers` applies it.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, write_text
from teatro_core.util.project import is_within
from teatro_lib.settings.fields import ALWAYS, NEVER, Path, checked, dotted, find_field
from teatro_lib.settings.schema import Settings, Words
from teatro_lib.settings.trust import CONFIG, POLICY, entry_name

KEPT_FILE = "kept-rules.json"
MAX_BYTES = 16 * 1024**2
WRITABLE_PATHS = ("writablePaths",)
UNRESTRICTED_MODES = ("agent", "auto", "code", "full", "lean")


class Restriction(Struct, frozen=True):
    """Holds one setting of config.json or policy.json, as JSON. A merged list has one for each item.

    For Claude Code's settings it holds one rule or hook, and is kept under that file's path.
    """

    file: str
    path: Path
    json: str

    @property
    def is_hook(self) -> bool:
        return self.file != POLICY and self.path[0] == "hooks"

    @property
    def value(self) -> Any:
        plain = msgspec.json.decode(self.json)
        if self.file == POLICY:
            return plain
        return checked(find_field(Settings, self.path, KEPT_FILE), plain, KEPT_FILE)

    def describe(self) -> str:
        return f"{dotted(self.path)} = {self.json}"

    def implies(self, other: "Restriction") -> bool:
        """Checks whether this is the same setting as `other`, and at least as strict."""
        if (self.file, self.path) != (other.file, other.path):
            return False
        if self.file == POLICY:
            return self == other or (self.path == WRITABLE_PATHS and set(self.value) <= set(other.value))
        key = find_field(Settings, self.path, KEPT_FILE).key
        return self == other or (key.merge == "replace" and key.untrusted.allows(self.value, other.value))


def config_restrictions(values: Mapping[Path, Any], *, with_hooks: bool) -> Iterator[Restriction]:
    """Yields a config's restrictions. A hook can refuse a call, so it counts once it is trusted."""
    for path, value in values.items():
        field = find_field(Settings, path, CONFIG)
        merge, untrusted = field.key.merge, field.key.untrusted
        if not field.is_value or (path == ("mode",) and value in UNRESTRICTED_MODES):
            continue
        if merge == "union" and (untrusted is ALWAYS or (with_hooks and path[0] == "hooks")):
            yield from (_restriction(CONFIG, path, [item]) for item in value)
        elif (merge == "sticks" and value) or untrusted not in (ALWAYS, NEVER):
            yield _restriction(CONFIG, path, value)


def policy_restrictions(document: Mapping[str, Any]) -> Iterator[Restriction]:
    """Yields a policy's restrictions. It skips a value of the wrong type, which `build_policy` reports."""
    for name, value in document.items():
        try:
            items = msgspec.convert(value, Words)
        except msgspec.ValidationError:
            continue
        if (name,) == WRITABLE_PATHS:
            yield _restriction(POLICY, (name,), items)
        else:
            yield from (_restriction(POLICY, (name,), [item]) for item in items)


def _restriction(file: str, path: Path, value: object) -> Restriction:
    return Restriction(file, path, msgspec.json.encode(value).decode())


def missing_from(present: list[Restriction], kept: Iterable[Restriction]) -> list[Restriction]:
    """Returns the restrictions in `kept` that `present` lacks or has loosened."""
    same = set(present)
    return [old for old in kept if old not in same and not any(new.implies(old) for new in present)]


class _Stored(Struct):
    """`rules` are by `.teatro/`. `roots` gives the project of each subfolder in which a task has run under rules."""

    rules: dict[str, list[Restriction]] = {}
    roots: dict[str, str] = {}


class KeptRules:
    """Reads and writes the copy. A writer must hold the settings lock from before it creates this object."""

    def __init__(self, home: Home) -> None:
        self._path = home.file(KEPT_FILE)
        text = read_text(self._path, MAX_BYTES)
        try:
            self._stored = msgspec.json.decode(text, type=_Stored) if text else _Stored()
        except msgspec.DecodeError:
            raise UsageError(f"{self._path} is damaged. Delete it: each project's own files then decide.") from None

    def of(self, directory: str) -> list[Restriction]:
        return self._stored.rules.get(entry_name(directory), [])

    def root_of(self, folder: str) -> str:
        """Returns a folder's earlier project, whose rules hold even if a new `.git` has split the folder off."""
        return self._stored.roots.get(folder, folder)

    def save(self, directory: str, restrictions: Iterable[Restriction]) -> None:
        unique = list(dict.fromkeys(restrictions))
        if unique != self.of(directory):
            self._stored.rules[entry_name(directory)] = unique
            self._write()

    def save_root(self, folder: str, root: str) -> None:
        if root != self.root_of(folder):
            self._stored.roots[folder] = root
            self._write()

    def forget_hooks(self, project: str) -> None:
        rules = self._stored.rules
        for name in rules:
            if is_within(name, entry_name(project)):
                rules[name] = [each for each in rules[name] if not each.is_hook]
        if rules:
            self._write()

    def _write(self) -> None:
        rules = {name: restrictions for name, restrictions in self._stored.rules.items() if restrictions}
        roots = {folder: root for folder, root in self._stored.roots.items() if root != folder}
        write_text(self._path, msgspec.json.encode(_Stored(rules, roots)).decode() + "\n", private=True)
