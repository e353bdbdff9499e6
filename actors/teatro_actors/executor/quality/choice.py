"""Which checks concern some paths, or the whole project."""

import os
from collections.abc import Iterable
from itertools import islice
from typing import get_args

from teatro_actors.executor.quality import dependents, packages
from teatro_actors.executor.quality.ecosystems import Commands, Folder, commands_of
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import is_within
from teatro_lib.checks import Check, Kind

NOT_CODE = (".md", ".rst", ".adoc", ".png", ".jpg", ".jpeg", ".gif", ".pdf", ".log", ".pyc", "/license", "/.gitignore")
KINDS: tuple[Kind, ...] = get_args(Kind)


class Chooser:
    def __init__(self, workspace: Workspace) -> None:
        self._project, self._set = workspace.options.project, workspace.options.features.checks
        path = workspace.exports.get(b"PATH") or workspace.environment.get(b"PATH", b"")
        self._search_path = os.fsdecode(path)
        self._known: dict[str, dict[str, Commands]] = {}

    def for_changes(self, paths: Iterable[str]) -> list[Check]:
        code = [path for path in paths if is_within(path, self._project) and not path.lower().endswith(NOT_CODE)]
        folders = {os.path.dirname(path) for path in code}
        changed = {package for folder in folders for package in islice(packages.above(folder, self._project), 1)}
        return self.nearest(folders | dependents.of(changed, self._project)) if code else []

    def nearest(self, folders: Iterable[str]) -> list[Check]:
        """Each kind of check comes from the nearest package that has one."""
        found = []
        for folder in sorted(folders):
            wanted = set(KINDS)
            for package in packages.above(folder, self._project):
                own = [check for name in self._commands(package) for check in self._checks(package, name)]
                found += [check for check in own if check.kind in wanted]
                wanted -= {check.kind for check in own}
        return self._with_settings(found)

    def everything(self) -> list[Check]:
        """A package's check is taken to cover those of its language below it, but Go's stop at another module."""
        found: list[tuple[str, Check]] = []
        for package in packages.below(self._project):
            outer = {(name, check.kind) for name, check in found if is_within(package, check.folder) and name != "go"}
            for name in self._commands(package):
                found += [(name, check) for check in self._checks(package, name) if (name, check.kind) not in outer]
        return self._with_settings([check for _, check in found])

    def folder(self, path: str) -> Folder:
        return Folder(path, self._project, self._search_path)

    def _commands(self, package: str) -> dict[str, Commands]:
        if package not in self._known:
            self._known[package] = commands_of(self.folder(package))
        return self._known[package]

    def _checks(self, package: str, ecosystem: str) -> list[Check]:
        return [Check(kind, package, command) for kind, command in self._commands(package)[ecosystem].items()]

    def _with_settings(self, found: list[Check]) -> list[Check]:
        checks = {check for check in found if check.kind not in self._set}
        checks |= {Check(kind, self._project, self._set[kind]) for kind in KINDS if kind in self._set}
        return sorted(checks, key=lambda check: (check.folder, KINDS.index(check.kind), check.command))
