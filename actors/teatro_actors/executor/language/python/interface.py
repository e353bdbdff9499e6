"""Writes a Python class's public interface as a `typing.Protocol`."""

import ast
import copy
import re
from collections.abc import Iterator

from teatro_actors.executor.language.python.imports import Layout, Need, as_lines
from teatro_actors.executor.language.python.module import ROUTINES, Module, names_used
from teatro_actors.executor.language.source import Source
from teatro_actors.executor.tool import ToolError

Routine = ast.FunctionDef | ast.AsyncFunctionDef
_NOT_OF_INSTANCES = {"staticmethod", "classmethod"}
_OF_THE_IMPLEMENTATION = {"abstractmethod", "override", "final", "cache", "lru_cache"}
_SETTING_UP = {"__init__", "__new__", "__post_init__", "__init_subclass__", "__del__", "__repr__", "__str__"}


def file_name(owner: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", owner).lower() + "_protocol.py"


def write(source: Module, owner: str, target: Source, layout: Layout) -> Source:
    declared = next((each for each in source.bindings.get(owner, ()) if isinstance(each, ast.ClassDef)), None)
    if declared is None:
        raise ToolError(f"{layout.shown(source.path)} has no class {owner} at its top level.")
    members = [*_attributes(declared), *_methods(declared)]
    if not members:
        raise ToolError(f"{owner} has no public member of its own.")
    generic = (base for base in declared.bases if isinstance(base, ast.Subscript))
    variables = next((f"[{ast.unparse(base.slice)}]" for base in generic if _last(base.value) == "Generic"), "")
    parameters = ", ".join(map(ast.unparse, getattr(declared, "type_params", ())))
    head = f"class {owner}Protocol{f'[{parameters}]' if parameters else ''}(Protocol{variables}):\n"
    code = head + "".join(f"    {line}\n" if line else "\n" for line in "".join(members).strip().split("\n"))
    used = names_used(ast.parse(code).body)
    at_once = set(re.findall(r"\w+", "".join([head, *re.findall(r"(?m)^ *@.*\n", code)])))
    needs = [Need(ast.ImportFrom("typing", [ast.alias(name)], 0)) for name in used & {"Protocol", "Any"}]
    for name in used - {"Protocol", "Any"}:
        for need in layout.needs(name, source, target.path):
            # The class's own file may then import its protocol.
            is_own = source.path in layout.files_of(target.path, need.statement)
            needs.append(Need(need.statement, need.guarded or (is_own and name not in at_once)))
    empty = Module(target)
    return empty.appended(code).with_imports([*as_lines(needs, empty), "from __future__ import annotations"]).source


def _attributes(owner: ast.ClassDef) -> Iterator[str]:
    types = {_assigned(each): each.annotation for each in owner.body if isinstance(each, ast.AnnAssign)}
    known = {name: ast.unparse(kind) for name, kind in types.items()}
    for routine in (each for each in owner.body if isinstance(each, ROUTINES) and each.name in _SETTING_UP):
        given = {each.arg: each.annotation for each in ast.walk(routine.args) if isinstance(each, ast.arg)}
        for node in ast.walk(routine):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                for name in re.findall(r"\bself\.(\w+)(?=$|[,)])", _assigned(node)):
                    known.setdefault(name, _type_of(node, given) if _assigned(node) == f"self.{name}" else "Any")
    heading = " ".join(map(ast.unparse, [*owner.decorator_list, *owner.bases, *owner.keywords]))
    is_frozen = re.search(r"\bfrozen=True|\bNamedTuple\b", heading)
    routines = {each.name for each in owner.body if isinstance(each, ROUTINES)}
    for name, kind in known.items():
        if (
            name.isidentifier()
            and _is_public(name)
            and name not in routines
            and not re.search("ClassVar|InitVar", kind)
        ):
            yield f"\n@property\ndef {name}(self) -> {kind}: ...\n" if is_frozen else f"{name}: {kind}\n"


def _assigned(node: ast.Assign | ast.AnnAssign) -> str:
    return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)


def _type_of(node: ast.Assign | ast.AnnAssign, given: dict[str, ast.expr | None]) -> str:
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.annotation)
    if isinstance(node.value, ast.Name) and (annotation := given.get(node.value.id)):
        return ast.unparse(annotation)
    value = node.value.value if isinstance(node.value, ast.Constant) else None
    return "Any" if value is None else type(value).__name__


def _methods(owner: ast.ClassDef) -> Iterator[str]:
    routines = [each for each in owner.body if isinstance(each, ROUTINES) and _is_public(each.name)]
    overloaded = {each.name for each in routines if "overload" in map(_last, each.decorator_list)}
    for routine in routines:
        marks = set(map(_last, routine.decorator_list))
        if not marks & _NOT_OF_INSTANCES and (routine.name not in overloaded or "overload" in marks):
            yield f"\n{_signature(routine)}\n"


def _signature(routine: Routine) -> str:
    """Defaults become `...`, so that the protocol needs none of their values."""
    stub, omitted = copy.copy(routine), ast.Constant(...)
    stub.args = copy.copy(routine.args)
    stub.args.defaults = [omitted] * len(routine.args.defaults)
    stub.args.kw_defaults = [each and omitted for each in routine.args.kw_defaults]
    kept = (each for each in routine.decorator_list if _last(each) not in _OF_THE_IMPLEMENTATION)
    stub.decorator_list = [ast.Name("property") if _last(each) == "cached_property" else each for each in kept]
    stub.body = [ast.Expr(omitted)]
    text = ast.unparse(stub).replace(":\n    ...", ": ...").replace("=...", " = ...")
    yields = any(isinstance(node, ast.Yield) for node in ast.walk(routine))
    return text.replace("async def", "def", 1) if yields else text  # calling a generator needs no `await`


def _is_public(name: str) -> bool:
    return not name.startswith("_") or (name.startswith("__") and name.endswith("__") and name not in _SETTING_UP)


def _last(expression: ast.expr) -> str:
    return ast.unparse(expression).partition("(")[0].rpartition(".")[2]
