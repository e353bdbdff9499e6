"""A Python file: what it binds and uses at its top level, and edits that leave the rest of its text alone."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property

from teatro_actors.executor.language.protocol import Position, Range, TextEdit
from teatro_actors.executor.language.source import Source

Import = ast.Import | ast.ImportFrom
ROUTINES = (ast.FunctionDef, ast.AsyncFunctionDef)
_LABEL = "<project>"
_GENERIC = r"(\w+\.)*([A-Z][a-z]\w*|list|dict|set|frozenset|tuple|type)"

warnings.filterwarnings("ignore", module=_LABEL)  # they quote the code, which must stay out of the log


class Module:
    """Raises `SyntaxError`. Lines are counted from 0, and each edit gives a new module."""

    def __init__(self, source: Source) -> None:
        self.source, self.path = source, source.path
        self.tree = ast.parse(source.text, _LABEL)

    @cached_property
    def bindings(self) -> dict[str, list[ast.stmt]]:
        """The top-level statements that give each name a value."""
        found: dict[str, list[ast.stmt]] = {}
        for statement in self.tree.body:
            for name in _bound_by(statement):
                found.setdefault(name, []).append(statement)
        return found

    @cached_property
    def used(self) -> set[str]:
        return names_used(self.tree.body)

    @cached_property
    def exported(self) -> set[object]:
        """The strings in the statements that mention `__all__`."""
        parts = (list(ast.walk(statement)) for statement in self.tree.body)
        listing = (nodes for nodes in parts if any(isinstance(n, ast.Name) and n.id == "__all__" for n in nodes))
        return {node.value for nodes in listing for node in nodes if isinstance(node, ast.Constant)}

    @property
    def imports(self) -> list[Import]:
        return [node for node in ast.walk(self.tree) if isinstance(node, Import)]

    @property
    def defers_annotations(self) -> bool:
        future = (each for each in self.bindings.get("annotations", ()) if isinstance(each, ast.ImportFrom))
        return any(each.module == "__future__" for each in future)

    def lines_of(self, statement: ast.stmt) -> range:
        """Returns a statement's lines, with its decorators and the comments above it unless they head the file."""
        own = start = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))) - 1
        floor = max((each.end_lineno or 0 for each in self.tree.body if each.lineno <= own), default=0)
        while start > floor and self.source.line(start - 1).startswith("#"):
            start -= 1
        return range(start or own, statement.end_lineno or 0)

    def text_of(self, lines: range) -> str:
        return "".join(self.source.line(number) + "\n" for number in lines)

    def stands_alone(self, node: ast.stmt | ast.alias) -> bool:
        """Whether its lines hold nothing else but a comma and a comment."""
        start, end = self._start(node), self._end(node)
        before = self.source.span(Range(Position(start.line, 0), start))
        after = self.source.span(Range(end, Position(end.line + 1, 0)))
        return not before.strip() and bool(re.fullmatch(r"\s*,?\s*(#.*)?\s*", after))

    def without(self, statement: ast.stmt) -> "Module":
        """Removes a top-level statement, and keeps the wider of the gaps around it."""
        lines, text = self.lines_of(statement), self.source.text
        head = text[: self.source.offset(Position(lines.start, 0))]
        tail = text[self.source.offset(Position(lines.stop, 0)) :]
        kept_head = re.sub(r"(?<=\n)(?:\r?\n)+\Z", "", head)
        kept_tail = tail.lstrip("\r\n")
        gaps = head[len(kept_head) :], tail[: len(tail) - len(kept_tail)]
        place = Range(self.source.position(len(kept_head)), self.source.position(len(text) - len(kept_tail)))
        return self._edited(place, max(gaps, key=len) if kept_head and kept_tail else "")

    def without_alias(self, statement: Import, alias: ast.alias, instead: str = "") -> "Module":
        """`instead` is a statement that takes the name's place."""
        aliases, whole = statement.names, Range(self._start(statement), self._end(statement))
        if len(aliases) == 1:
            if not instead and statement in self.tree.body and self.stands_alone(statement):
                return self.without(statement)
            return self._edited(whole, instead or "pass")
        index = aliases.index(alias)
        if self.stands_alone(alias) and alias.lineno < (statement.end_lineno or 0):
            place = Range(Position(alias.lineno - 1, 0), Position(alias.lineno, 0))
        elif index:
            place = Range(self._end(aliases[index - 1]), self._end(alias))
        else:
            place = Range(self._start(alias), self._start(aliases[1]))
        edits = [TextEdit(place, "")]
        if instead and self.stands_alone(statement):
            line = self.source.line(whole.end.line)
            end = self._position(whole.end.line + 1, len(line.encode()))
            indent = self.source.line(whole.start.line)[: whole.start.character]
            edits.append(TextEdit(Range(end, end), f"\n{indent}{instead}"))
        elif instead:
            edits.append(TextEdit(Range(whole.end, whole.end), f"; {instead}"))
        return Module(self.source.edited(edits))

    def with_imports(self, lines: Iterable[str]) -> "Module":
        """Adds imports after those that open the file. One from `__future__` goes first."""
        module = self
        for line in lines:
            body = module.tree.body
            count = int(ast.get_docstring(module.tree) is not None)
            while count < len(body) and isinstance(body[count], Import) and "__future__" not in line:
                count += 1
            if count and isinstance(body[count - 1], Import):
                module = module.inserted(
                    body[count - 1].end_lineno or 0, ("\n" if line.startswith("if ") else "") + line + "\n"
                )
            elif count:
                module = module.inserted(body[0].end_lineno or 0, f"\n{line}\n")
            elif body:
                gap = 2 if isinstance(body[0], (*ROUTINES, ast.ClassDef)) else 1
                module = module.inserted(module.lines_of(body[0]).start, line + "\n" * (1 + gap))
            else:
                module = module.appended(line + "\n")
        return module

    def inserted(self, line: int, text: str) -> "Module":
        offset = self.source.offset(Position(line, 0))
        place = self.source.position(offset)
        is_mid_line = offset and self.source.text[offset - 1] not in "\r\n"
        return self._edited(Range(place, place), ("\n" if is_mid_line else "") + text)

    def appended(self, text: str) -> "Module":
        kept = len(self.source.text.rstrip())
        place = Range(self.source.position(kept), self.source.position(len(self.source.text)))
        return self._edited(place, ("\n\n\n" if kept else "") + text)

    def _edited(self, place: Range, text: str) -> "Module":
        return Module(self.source.edited([TextEdit(place, text)]))

    def _start(self, node: ast.stmt | ast.alias) -> Position:
        return self._position(node.lineno, node.col_offset)

    def _end(self, node: ast.stmt | ast.alias) -> Position:
        return self._position(node.end_lineno or 0, node.end_col_offset or 0)

    def _position(self, line: int, byte: int) -> Position:
        before = self.source.line(line - 1).encode()[:byte].decode()
        return Position(line - 1, len(before.encode("utf-16-le")) // 2)


def name_of(alias: ast.alias) -> str:
    """The name that an import binds."""
    return alias.asname or alias.name.partition(".")[0]


def is_for_checkers(statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test).rpartition(".")[2] == "TYPE_CHECKING"


def names_used(statements: Iterable[ast.stmt]) -> set[str]:
    """The global names that statements read, also in annotations and in quoted ones."""
    body = [each for each in statements if not (isinstance(each, ast.ImportFrom) and each.module == "__future__")]
    found = set()
    tables = [top := _table(body)]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            # A class body may read a global and then bind the same name.
            if symbol.is_referenced() and (table is top or symbol.is_global() or table.get_type() == "class"):
                found.add(symbol.get_name())
    for node in (node for statement in body for node in ast.walk(statement)):
        for written in _types_in(node):
            found.update(_quoted_names(written))
    return found


def _types_in(node: ast.AST) -> list[ast.expr]:
    """The parts of a node in which a string stands for a type."""
    match node:
        case ast.AnnAssign(value=ast.expr() as value) if ast.unparse(node.annotation).endswith("TypeAlias"):
            return [value]
        case ast.Subscript() if re.fullmatch(_GENERIC, ast.unparse(node.value)):
            return [node]
        case ast.Call() if ast.unparse(node.func).rpartition(".")[2] in ("cast", "TypeVar"):
            return [*node.args[:1], *(each.value for each in node.keywords)]
    return [each for each in (getattr(node, "annotation", None), getattr(node, "returns", None)) if each]


def _quoted_names(annotation: ast.AST) -> Iterator[str]:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        yield from re.findall(r"(?<![\w.])[^\W\d]\w*", annotation.value)
    elif not (isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value).endswith("Literal")):
        for child in ast.iter_child_nodes(annotation):
            yield from _quoted_names(child)


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (*ROUTINES, ast.ClassDef)):
        return [statement.name]
    if isinstance(statement, Import):
        return list(dict.fromkeys(map(name_of, statement.names)))
    return [each.get_name() for each in _table([statement]).get_symbols() if each.is_assigned() or each.is_imported()]


def _table(body: list[ast.stmt]) -> symtable.SymbolTable:
    return symtable.symtable(ast.unparse(ast.Module(body, [])), _LABEL, "exec")
