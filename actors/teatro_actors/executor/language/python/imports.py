"""Which file an import names, and how one file names another."""

import ast
import keyword
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language.python.module import ROUTINES, Import, Module, is_for_checkers, name_of
from teatro_actors.executor.language.source import Source, load_all
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import is_within


class Need(NamedTuple):
    """An import of one name. One that is `guarded` is for type checkers alone."""

    statement: Import
    guarded: bool = False


class Layout:
    """The project's modules, as they would be with the files `around`, whose folders may be on anyone's path."""

    def __init__(self, workspace: Workspace, *around: str) -> None:
        self._workspace, self._around = workspace, around
        self._store = store_of(workspace)
        self._shared = [root for path in around for root in self._roots(path)]
        self._seen_root = ""

    def shown(self, path: str) -> str:
        return shown(path, self._workspace)

    def parse(self, source: Source) -> Module:
        try:
            return Module(source)
        except UnicodeError:
            raise ToolError(f"{self.shown(source.path)} is not in UTF-8. Convert it first.") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            place = f"{self.shown(source.path)}:{getattr(error, 'lineno', None) or 1}"
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            raise ToolError(f"{place} cannot be read as Python {version}, on which Teatro runs.") from None

    def origin(self, importer: str, statement: ast.ImportFrom) -> str:
        """The project's file that a `from` import reads, if any."""
        return self._file(importer, statement.module or "", statement.level)

    def files_of(self, importer: str, statement: Import) -> Iterator[str]:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                yield self._file(importer, alias.name, 0)
            else:
                inner = self._file(importer, f"{statement.module or ''}.{alias.name}", statement.level)
                yield inner or self.origin(importer, statement)

    def learn(self, modules: list[Module]) -> None:
        """Where folders have no `__init__.py`, only the imports that exist tell where a module's name starts."""
        for module in modules:
            for statement in module.imports:
                if isinstance(statement, ast.ImportFrom) and statement.level:
                    continue
                if isinstance(statement, ast.ImportFrom):
                    self._note(module.path, statement.module or "")
                for alias in statement.names:
                    self._note(module.path, f"{getattr(statement, 'module', '')}.{alias.name}".lstrip("."))

    def statement(self, importer: str, path: str, alias: ast.alias, relative: bool) -> ast.ImportFrom:
        """`from PATH import ALIAS` for the file `importer`. It is `relative` only within one package."""
        stem, folder = _stem(path), os.path.dirname(importer)
        common = os.path.commonpath([folder, stem])
        relative = relative and (common == folder or self._is_package(common))
        if relative:
            root = common
        elif self._seen_root and is_within(path, self._seen_root):
            root = self._seen_root
        else:
            root = next((root for root in self._shared if is_within(path, root) and root != stem), "/")
        words = [word for word in stem.removeprefix(root).split("/") if word]
        if not all(word.isidentifier() and not keyword.iskeyword(word) for word in words):
            raise ToolError(f"Python cannot import {self.shown(path)}. Give its folders and itself plain names.")
        level = folder.count("/") - common.count("/") + 1 if relative else 0
        return ast.ImportFrom(".".join(words) or None, [alias], level)

    def needs(self, name: str, source: Module, target: str) -> list[Need]:
        """What gives `name` the same meaning in the file `target` as it has in `source`."""
        found = []
        for binding in source.bindings.get(name, ()):
            guarded = isinstance(binding, ast.If) and is_for_checkers(binding) and not binding.orelse
            inner = binding.body if isinstance(binding, ast.If) and guarded else [binding]
            if not all(isinstance(each, Import) for each in inner):
                statement = self.statement(target, source.path, ast.alias(name), prefers_relative(source))
                return [Need(statement, guarded)]
            for each in (each for each in inner if isinstance(each, Import)):
                aliases = (alias for alias in each.names if name_of(alias) == name)
                found += [Need(self._carried(each, alias, source.path, target), guarded) for alias in aliases]
        return found

    def route(self, start: str, end: str, changed: dict[str, Module]) -> list[str]:
        """The files through which loading `start` loads `end`, or none."""
        routes, seen = [[start]], {start, ""}
        for route in routes:
            if route[-1] == end:
                return route
            for module in [changed[route[-1]]] if route[-1] in changed else self._loaded(route[-1]):
                for path in sorted(self.loaded_by(module) - seen):
                    seen.add(path)
                    routes.append([*route, path])
        return []

    def loaded_by(self, module: Module) -> set[str]:
        return {path for statement in _eager(module.tree) for path in self.files_of(module.path, statement)}

    def _loaded(self, path: str) -> list[Module]:
        try:
            return [self.parse(source) for source in load_all([path], self._workspace)]
        except ToolError:
            return []

    def _carried(self, statement: Import, alias: ast.alias, source: str, target: str) -> Import:
        if isinstance(statement, ast.Import):
            return ast.Import([alias])
        if not statement.level:
            return ast.ImportFrom(statement.module, [alias], 0)
        path = _base(source, statement.level) + "".join(f"/{word}" for word in _words(statement.module or ""))
        return self.statement(target, f"{path}.py", alias, relative=True)

    def _note(self, importer: str, name: str) -> None:
        path = "" if self._seen_root else self._file(importer, name, 0)
        if path and (importer == self._around[0] or path in self._around):
            root = _stem(path).removesuffix("/" + "/".join(_words(name)))
            self._seen_root = root if is_within(self._around[0], root) else ""

    def _file(self, importer: str, name: str, level: int) -> str:
        words = _words(name)
        if level:
            roots = [_base(importer, level)]
        else:
            roots = [] if words[0] in sys.stdlib_module_names else [*self._roots(importer), *self._shared]
        for stem in (os.path.join(root, *words) for root in roots):
            for path in (f"{stem}/__init__.py", f"{stem}.py"):
                if path in self._around or self._exists(path):
                    return path
        return ""

    def _roots(self, path: str) -> list[str]:
        """The folders above a file from which a module's name could start, the nearest first."""
        project, folder = self._workspace.options.project, os.path.dirname(path)
        roots: list[str] = []
        while is_within(folder, project) and folder != "/":
            roots = [] if self._is_package(folder) else [*roots, folder]
            folder = os.path.dirname(folder)
        return roots or [folder]

    def _is_package(self, folder: str) -> bool:
        return self._exists(f"{folder}/__init__.py")

    def _exists(self, path: str) -> bool:
        return is_within(path, self._workspace.options.project) and self._store.kind(path) != "missing"


def prefers_relative(module: Module) -> bool:
    return any(isinstance(each, ast.ImportFrom) and each.level for each in module.imports)


def as_lines(needs: list[Need], module: Module) -> list[str]:
    """The statements to add to `module`, with the names from one place joined."""
    if any(need.guarded for need in needs) and "TYPE_CHECKING" not in module.bindings:
        needs = [*needs, Need(ast.ImportFrom("typing", [ast.alias("TYPE_CHECKING")], 0))]
    groups: dict[tuple[bool, bool, str], set[str]] = {}
    for statement, guarded in needs:
        head, _, name = ast.unparse(statement).rpartition("import ")
        is_own = bool(head) and head.split()[1].partition(".")[0] not in sys.stdlib_module_names
        key = (guarded, is_own, f"{head}import " if head else f" import {name}")
        groups.setdefault(key, set()).update([name] if head else [])
    lines = [(key[0], key[2].lstrip() + ", ".join(sorted(names))) for key, names in sorted(groups.items())]
    block = "".join(f"\n    {line}" for guarded, line in lines if guarded)
    return [line for guarded, line in lines if not guarded] + ([f"if TYPE_CHECKING:{block}"] if block else [])


def _eager(node: ast.AST) -> Iterator[Import]:
    """The imports that run when a module is loaded."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Import):
            yield child
        elif not (isinstance(child, (*ROUTINES, ast.expr)) or is_for_checkers(child)):
            yield from _eager(child)


def _words(name: str) -> list[str]:
    return [word for word in name.split(".") if word]


def _base(importer: str, level: int) -> str:
    return os.path.normpath(importer + "/.." * level)


def _stem(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")
