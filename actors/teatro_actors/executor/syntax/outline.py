"""Finds the definitions in a file."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from teatro_actors.executor.syntax.languages import Language, language_of
from teatro_actors.executor.syntax.parsing import first_line, last_line, parse

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SIGNATURE = 240
MAX_DEPTH = 100  # of the tree; only generated code goes deeper
MAX_PREFIXES = 200  # Comments and attributes above one definition.
ROUTINES = ("function", "method", "property", "test")

_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function", "func_literal")
_TEST_CALL = re.compile(rb"(?:RSpec\.)?(?:describe|context|suite|it|test)(?:\.\w+)? ?")
# These nodes belong to the one definition that they hold, as `export` and decorators do.
_WRAPPERS = (
    *("decorated_definition", "export_statement", "ambient_declaration", "template_declaration"),
    *("lexical_declaration", "variable_declaration", "field_declaration", "expression_statement"),
    *("type_declaration", "const_declaration", "var_declaration"),
)
_PREFIXES = ("comment", "line_comment", "block_comment", "attribute_item", "decorator")
_LOCAL_SCOPES = (*_FUNCTION_VALUES, "static_initializer", "do_block", "lambda_expression")


class Definition(NamedTuple):
    """Lines count from 1. The span takes in decorators and the comment above, and `line` holds the name.

    `parents` name the enclosing definitions from the outside in, and end with the type of a method that is defined
    outside it. `signature` is raw text of the file that is never cut inside a value, so the redactor can judge it.
    A definition `is_local` if a function holds it.
    """

    name: str
    kind: str
    first_line: int
    last_line: int
    signature: str
    parents: tuple[str, ...]
    line: int
    is_local: bool

    @property
    def full_name(self) -> str:
        return ".".join((*self.parents, self.name))

    def is_named(self, symbol: str) -> bool:
        """`total`, `Cart.total` and `Cart::total` all name the method of `Cart`."""
        return symbol == self.name or f".{self.full_name}".endswith("." + symbol.replace("::", "."))


def definitions(path: str, content: bytes) -> list[Definition]:
    """Returns them in the file's order, each before those inside it. An unknown language or a huge file has none."""
    language = language_of(path)
    root = parse(language, content) if language else None
    if not language or not root:
        return []
    finder = _Finder(language, content)
    finder.visit(root, root, None, False, 0)
    return finder.found


class _Finder:
    def __init__(self, language: Language, content: bytes) -> None:
        self._kinds, self._content = language.kinds, content
        self.found: list[Definition] = []

    def visit(self, node: Node, outer: Node, parent: Definition | None, in_code: bool, depth: int) -> None:
        """`outer` is the node with its wrappers. Variables are left out `in_code`, which is a function's body."""
        if node.type in self._kinds and (definition := self._definition(node, outer, parent, in_code)):
            self.found.append(definition)
            parent, in_code = definition, in_code or definition.kind in ROUTINES
        in_code = in_code or node.type in _LOCAL_SCOPES
        if depth == MAX_DEPTH or (in_code and node.start_point[0] == node.end_point[0]):
            return
        children = node.named_children
        is_wrapper = node.type in _WRAPPERS and sum(child.type in self._kinds for child in children) <= 1
        for child in children:
            if child.child_count:
                self.visit(child, outer if is_wrapper else child, parent, in_code, depth + 1)

    def _definition(self, node: Node, outer: Node, parent: Definition | None, in_code: bool) -> Definition | None:
        kind = self._kind(node, in_code)
        named = self._name_node(node, kind) if kind else None
        if not kind or not named or named.is_missing or named.end_byte - named.start_byte > MAX_SIGNATURE:
            return None
        written = self._text(named)
        *owners, name = [written[1:-1]] if written.startswith(("'", '"', "`")) else _name_parts(written)
        if not name or (kind == "variable" and (owners or not re.fullmatch(r"[#$\w]+", name))):
            return None
        if parent and parent.kind == "type" and name == parent.name:
            return None  # C's `typedef struct point {...} point` is one definition.
        if receiver := node.child_by_field_name("receiver") if kind == "method" else None:
            owners = re.findall(r"(\w+)(?:\[.*\])?\s*\)$", self._text(receiver))
        if kind == "function" and parent and parent.kind in ("class", "struct", "impl", "interface"):
            kind = "method"
        return Definition(
            name=name,
            kind=kind,
            first_line=self._first_line(outer),
            last_line=last_line(outer),
            signature=self._signature(node, named, kind),
            parents=(*parent.parents, parent.name, *owners) if parent else tuple(owners),
            line=first_line(named),
            is_local=parent is not None and (parent.is_local or parent.kind in ("function", "method", "property")),
        )

    def _kind(self, node: Node, in_code: bool) -> str | None:
        """Returns None if this node defines nothing after all."""
        kind = self._kinds[node.type]
        if kind == "test":
            arguments = node.child_by_field_name("arguments")
            is_call = arguments and _TEST_CALL.fullmatch(self._content, node.start_byte, arguments.start_byte)
            return kind if is_call and last_line(node) > first_line(node) else None
        if kind in ("variable", "binding"):
            value = _value(node)
            if value and value.type in _FUNCTION_VALUES:
                return "function"
            if value and value.type == "class":
                return "class"
            if in_code or kind == "binding" or (value and self._content.startswith(b"require(", value.start_byte)):
                return None
            return "prototype" if any(each.type == "function_declarator" for each in _declarators(node)) else kind
        if node.type.endswith("_specifier") and not node.child_by_field_name("body"):
            return None  # C's `struct point p` only uses the type.
        return kind

    def _name_node(self, node: Node, kind: str) -> Node | None:
        if kind == "test":
            arguments = node.child_by_field_name("arguments")
            title = arguments.named_child(0) if arguments and arguments.named_child_count else None
            return title if title and title.type in ("string", "template_string", "constant") else None
        if node.type == "const_element":
            return node.named_child(0)
        if declarators := _declarators(node):
            return declarators[-1] if declarators[-1].type != "variable_declarator" else None
        fields = ("type",) if kind == "impl" else ("name", "left", "key", "property")
        return next(filter(None, map(node.child_by_field_name, fields)), None)

    def _first_line(self, outer: Node) -> int:
        line, above = first_line(outer), outer.prev_named_sibling
        for _ in range(MAX_PREFIXES):
            if not (above and above.type in _PREFIXES and last_line(above) >= line - 1 and self._starts_line(above)):
                break
            line, above = first_line(above), above.prev_named_sibling
        return line

    def _starts_line(self, node: Node) -> bool:
        return not self._content[node.start_byte - node.start_point[1] : node.start_byte].strip()

    def _signature(self, node: Node, named: Node, kind: str) -> str:
        """Runs from the start of the name's line to the body. If that is long, it ends with the name."""
        start = max(named.start_byte - named.start_point[1], 0)
        if named.start_point[1] > MAX_SIGNATURE // 2:
            start = named.start_byte
        value = _value(node)
        body = (value or node).child_by_field_name("body")
        if kind in ("variable", "macro", "test"):
            end = named.end_byte
        elif body and body.start_byte >= named.end_byte:
            before = body.prev_sibling
            while before and before.is_extra:
                before = before.prev_sibling
            end = before.end_byte if before else body.start_byte
        else:
            end = self._content.find(b"\n", named.end_byte, node.end_byte)
            end = node.end_byte if end < 0 else end
        header = self._content[start:end] if end - start < 4 * MAX_SIGNATURE else b""
        joined = b" ".join(line.strip() for line in header.splitlines())
        if not 0 < len(joined) <= MAX_SIGNATURE:
            joined = self._content[start : named.end_byte].strip() + " …".encode()
        return joined.decode(errors="replace").rstrip(" {:")

    def _text(self, node: Node) -> str:
        return self._content[node.start_byte : node.end_byte].decode(errors="replace")


def _value(node: Node) -> Node | None:
    return node.child_by_field_name("value") or node.child_by_field_name("right")


def _declarators(node: Node) -> list[Node]:
    """C wraps a name in a declarator for each pointer, array and parameter list. The name comes last."""
    chain = []
    inner = node.child_by_field_name("declarator")
    while inner:
        chain.append(inner)
        if inner.type in ("reference_declarator", "parenthesized_declarator") and inner.named_child_count:
            inner = inner.named_children[-1]
        else:
            inner = inner.child_by_field_name("declarator")
    return chain


def _name_parts(written: str) -> list[str]:
    """Splits `Cart<T>::total` and `Cart.prototype.total` into the owner and the name."""
    if "operator" not in written:
        written = re.sub(r"<.*>|\[.*\]$", "", written, flags=re.DOTALL) or written
    parts = re.split(r"::|\.", written)
    return [part for part in parts[:-1] if part not in ("prototype", "this", "")] + parts[-1:]
