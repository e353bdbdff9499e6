"""Moves a top-level declaration to another file. What would change the program's meaning is refused."""

import ast
import builtins
import contextlib
import re

from teatro_actors.executor.language.python.imports import Layout, Need, as_lines, prefers_relative
from teatro_actors.executor.language.python.module import ROUTINES, Import, Module, name_of, names_used
from teatro_actors.executor.language.search import module_name
from teatro_actors.executor.language.source import Source, word
from teatro_actors.executor.tool import ToolError

_DECLARATIONS = ("FunctionDef", "AsyncFunctionDef", "ClassDef", "Assign", "AnnAssign", "TypeAlias")
_TIED_TO_A_FILE = {"__file__", "globals"}


class Move:
    """`others` are the project's files that mention the name or its module, in any language."""

    def __init__(self, name: str, source: Source, target: Source, others: list[Source], layout: Layout) -> None:
        self._name, self._layout = name, layout
        self._source, self._target = layout.parse(source), layout.parse(target)
        self._others = [each for each in others if each.path not in (source.path, target.path)]
        self._users: list[Module] = []
        for other in self._others:
            if other.path.endswith((".py", ".pyi")):
                with contextlib.suppress(ToolError):  # `_is_reached` takes it to need the name
                    self._users.append(layout.parse(other))
        layout.learn([self._source, *self._users, self._target])

    def worked_out(self) -> list[tuple[Source, Source]]:
        """Returns each changed file, before and after."""
        statements = self._declaration()
        # Even with no user yet, the target must be a module that an import can name.
        self._layout.statement(self._source.path, self._target.path, ast.alias(self._name), relative=False)
        needed = names_used(statements) - {self._name}
        self._require_portable(statements, needed)
        target, borrowed = self._arrived(statements, needed)
        after = [self._left(needed - borrowed), target, *map(self._redirected, self._users)]
        pairs = zip([self._source, self._target, *self._users], after, strict=True)
        changed = [(old, new) for old, new in pairs if old is not new]
        self._require_no_cycle(changed, borrowed)
        return [(old.source, new.source) for old, new in sorted(changed, key=lambda pair: pair[0].path)]

    def _declaration(self) -> list[ast.stmt]:
        source, name = self._source, self._name
        statements = source.bindings.get(name, [])
        if all(isinstance(each, Import) for each in statements):
            own = ", ".join(key for key, found in source.bindings.items() if not isinstance(found[0], Import))
            shown = self._layout.shown(source.path)
            raise ToolError(f"{shown} has no {name} at its top level. It has: {own or 'nothing'}.")
        shared = (each for key, found in source.bindings.items() if key != name for each in found)
        is_plain = all(type(each).__name__ in _DECLARATIONS and source.stands_alone(each) for each in statements)
        first = source.tree.body.index(statements[0])
        is_together = source.tree.body[first : first + len(statements)] == statements
        if not (is_plain and is_together and set(statements).isdisjoint(shared)):
            raise ToolError(f"{name} is not set in one place, by a statement of its own, so it cannot move alone.")
        return statements

    def _require_portable(self, statements: list[ast.stmt], needed: set[str]) -> None:
        source, name = self._source, self._name
        changing = {each for node in ast.walk(source.tree) if isinstance(node, ast.Global) for each in node.names}
        inner = [node for statement in statements for node in ast.walk(statement)]
        written = {each for node in inner if isinstance(node, ast.Global) for each in node.names}
        if tied := sorted(changing & {name, *needed} | written | needed & _TIED_TO_A_FILE):
            raise ToolError(
                f"{name} depends on its module through {', '.join(tied)}, and would act otherwise elsewhere."
            )
        is_beside = source.path.rpartition("/")[0] == self._target.path.rpartition("/")[0]
        if not is_beside and any(isinstance(node, ast.ImportFrom) and node.level for node in inner):
            raise ToolError(f"{name} holds a relative import. Make that absolute first.")
        if "*" in source.bindings and (unknown := sorted(needed - source.bindings.keys() - vars(builtins).keys())):
            raise ToolError(f"{name} may get {unknown[0]} from an `import *`. Import that by name first.")
        for user in self._holders():
            nodes = (node for node in ast.walk(user.tree) if isinstance(node, ast.Attribute) and node.attr == name)
            if any(isinstance(node.ctx, ast.Store) and ast.unparse(node.value) != "self" for node in nodes):
                raise ToolError(f"{self._layout.shown(user.path)} assigns to {name}, which a move would cut off.")

    def _arrived(self, statements: list[ast.stmt], needed: set[str]) -> tuple[Module, set[str]]:
        """The target with the code in it, and the names that it now imports from the source."""
        name, target, shown = self._name, self._target, self._layout.shown(self._target.path)
        had_it = bool(self._imports_of(target, name))
        while found := self._imports_of(target, name):
            if name_of(found[0][1]) != name:
                raise ToolError(f"{shown} imports {name} under another name. Use its own name there first.")
            target = target.without_alias(*found[0])
        if name in target.bindings or (name in target.used and not had_it):
            raise ToolError(f"{shown} already declares or uses the name {name}.")
        needs: list[Need] = []
        for each in sorted(needed):
            wanted = self._layout.needs(each, self._source, target.path)
            foreign = [need for need in wanted if not self._comes_from(need, target.path, each)]
            present = self._layout.needs(each, target, target.path)
            if each in target.bindings and (foreign or not wanted) and not self._agree(wanted, present):
                raise ToolError(f"{name} uses {each}, which means something else in {shown}.")
            there = {(self._meaning(need), guarded) for need in present for guarded in (need.guarded, True)}
            needs += [need for need in foreign if (self._meaning(need), need.guarded) not in there]
        lines = range(self._source.lines_of(statements[0]).start, self._source.lines_of(statements[-1]).stop)
        future = self._source.defers_annotations and not target.defers_annotations
        imports = [*as_lines(needs, target), *(["from __future__ import annotations"] if future else [])]
        borrowed = (need.statement.names[0].name for need in needs if self._comes_from(need, self._source.path))
        return self._placed(target.with_imports(imports), self._source.text_of(lines), needed), set(borrowed)

    def _placed(self, target: Module, code: str, needed: set[str]) -> Module:
        """After all that it needs, and before the first statement that needs it or starts the program."""
        body = target.tree.body
        earliest = max((body.index(target.bindings[each][-1]) for each in needed & target.bindings.keys()), default=-1)
        for index, statement in enumerate(body):
            is_start = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
            if is_start or self._name in names_used([statement]):
                if index > earliest:
                    return target.inserted(target.lines_of(statement).start, code + "\n\n")
                if not isinstance(statement, ROUTINES):
                    raise ToolError(f"{self._layout.shown(target.path)} uses {self._name} before what that needs.")
        return target.appended(code)

    def _left(self, spare: set[str]) -> Module:
        """The source without the code, and without the imports that only it used."""
        name, source = self._name, self._source
        while name in source.bindings:
            source = source.without(source.bindings[name][0])
        for each in sorted((spare & source.bindings.keys()) - source.used):
            if self._is_reached(each) or any(self._imports_of(user, each) for user in self._everyone()):
                continue
            while plain := [found for found in source.bindings.get(each, ()) if isinstance(found, Import)]:
                source = source.without_alias(plain[0], next(a for a in plain[0].names if name_of(a) == each))
        if name not in source.used and not self._is_reached(name):
            return source
        alias = ast.alias(name, None if name in source.used | source.exported else name)  # which marks it as meant
        statement = self._layout.statement(source.path, self._target.path, alias, prefers_relative(self._source))
        return source.with_imports([ast.unparse(statement)])

    def _redirected(self, user: Module) -> Module:
        while found := self._imports_of(user, self._name):
            statement, alias = found[0]
            instead = self._layout.statement(user.path, self._target.path, alias, relative=bool(statement.level))
            if self._layout.origin(user.path, instead) != self._target.path:
                shown = self._layout.shown
                raise ToolError(f"In {shown(user.path)}, the name of {shown(self._target.path)} means another module.")
            user = user.without_alias(statement, alias, ast.unparse(instead))
        return user

    def _require_no_cycle(self, changed: list[tuple[Module, Module]], borrowed: set[str]) -> None:
        layout, after = self._layout, {new.path: new for _, new in changed}
        for old, new in changed:
            known = layout.loaded_by(old) - {self._source.path, self._target.path}
            for path in sorted(layout.loaded_by(new) - known - {""}):
                if route := layout.route(path, new.path, after):
                    circle = " imports ".join(map(layout.shown, [new.path, *route]))
                    advice = f" Move {', '.join(sorted(borrowed))} first." if borrowed else ""
                    raise ToolError(f"Nothing was changed, as the imports would form a circle: {circle}.{advice}")

    def _is_reached(self, name: str) -> bool:
        """Whether anything may get a name from the source in a way that is not rewritten."""
        source = self._source
        if name in source.exported or (source.path.endswith("/__init__.py") and not name.startswith("_")):
            return True
        if any(self._imports_of(user, "*") for user in self._everyone()):
            return True
        if any(re.search(rf"""[.'"]{word(name)}""", user.source.text) for user in self._holders()):
            return True
        read = {user.path for user in self._users}
        by_path = rf"{word(module_name(source.path))}[.:]{word(name)}"
        return any(re.search(by_path if each.path in read else word(name), each.text) for each in self._others)

    def _everyone(self) -> list[Module]:
        return [*self._users, self._target]

    def _holders(self) -> list[Module]:
        """The files that import the source as a whole."""

        def holds(path: str, statement: Import) -> bool:
            is_by_name = isinstance(statement, ast.ImportFrom) and self._layout.origin(path, statement) == wanted
            return not is_by_name and wanted in self._layout.files_of(path, statement)

        wanted = self._source.path
        return [user for user in self._everyone() if any(holds(user.path, each) for each in user.imports)]

    def _imports_of(self, user: Module, name: str) -> list[tuple[ast.ImportFrom, ast.alias]]:
        statements = (each for each in user.imports if isinstance(each, ast.ImportFrom))
        named = ((each, alias) for each in statements for alias in each.names if alias.name == name)
        return [pair for pair in named if self._layout.origin(user.path, pair[0]) == self._source.path]

    def _comes_from(self, need: Need, path: str, name: str = "") -> bool:
        statement = need.statement
        if not isinstance(statement, ast.ImportFrom) or name not in ("", statement.names[0].name):
            return False
        return list(self._layout.files_of(self._target.path, statement)) == [path] == [self._meaning(need)[0]]

    def _agree(self, *both: list[Need]) -> bool:
        """Whether two lists of imports bind a name to one thing, as `import os` and `import os.path` do."""

        def bound(need: Need) -> tuple[str, str]:
            alias = need.statement.names[0]
            is_package = isinstance(need.statement, ast.Import) and not alias.asname
            return ("", name_of(alias)) if is_package else self._meaning(need)

        return all(both) and len({bound(need) for needs in both for need in needs}) == 1

    def _meaning(self, need: Need) -> tuple[str, str]:
        """Where an import in the target leads, however it is spelt."""
        statement, alias = need.statement, need.statement.names[0]
        if isinstance(statement, ast.Import):
            return "", alias.name
        spelt = "." * statement.level + (statement.module or "")
        return self._layout.origin(self._target.path, statement) or spelt, alias.name
