"""Finds broken syntax."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from teatro_actors.executor.syntax import data_formats
from teatro_actors.executor.syntax.languages import BASH, CPP, JAVASCRIPT, PYTHON, C, language_of
from teatro_actors.executor.syntax.parsing import MAX_SIZE, first_line, last_line, parse

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_COMPILED = 300_000  # Python's compiler lets no other thread run meanwhile.

_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": "}"}
_C_TOKEN = rb"""(?msx)
    ^[ \t]*\#[ \t]*(?P<directive>\w*)(?:\\\r?\n|"[^"\n]*"|/\*.*?(?:\*/|\Z)|[^\n])*+
    | //[^\n]* | /\*.*?(?:\*/|\Z)
    | R"(?P<fence>\w{0,16})\(.*?(?:\)(?P=fence)"|\Z)
    | "(?:\\.|[^"\\\n])*+"? | '(?:\\.[0-9a-fA-F]*|[^'\\\n])'
    | (?P<bracket>[][(){}])
"""
_COMPILED_NAME = "<checked>"
# The project's Python may be newer or older than ours, which then refuses these.
_OTHER_PYTHONS = (
    *("type_parameter", "type_alias_statement", "string", "except_clause"),
    *("print_statement", "exec_statement"),
)

warnings.filterwarnings("ignore", module=_COMPILED_NAME)  # The log must hold nothing of a file.


class Problem(NamedTuple):
    """`line` counts from 1. `text` says what is wrong, and quotes no value."""

    line: int
    text: str


def syntax_errors(path: str, content: bytes) -> list[Problem]:
    """Returns none for an unknown language or a file past the limits."""
    language = language_of(path)
    if len(content) > MAX_SIZE:
        return []
    if check := data_formats.CHECKS.get(os.path.splitext(path)[1]):
        error = check(path, content.decode("utf-8-sig", "replace"))
        return [Problem(*error)] if error else []
    if language is PYTHON:
        return _python_errors(content)
    if language is None or language is BASH:  # The grammar of Bash refuses one valid script in eight.
        return []
    root = parse(language, content)
    if not root or not root.has_error:
        return []
    if language in (C, CPP):  # Macros make valid code look broken to a grammar, so only brackets are judged.
        return _unpaired(_c_brackets(content))
    if language is JAVASCRIPT and b"@flow" in content[:2000]:
        return []
    return _tree_errors(root)


def _python_errors(content: bytes) -> list[Problem]:
    """The compiler knows of indentation, which the grammar lets pass, and its messages are better."""
    error = None
    if len(content) <= MAX_COMPILED:
        try:
            compile(content, _COMPILED_NAME, "exec", dont_inherit=True)
        except SyntaxError as raised:
            error = raised
        except (ValueError, RecursionError, MemoryError):
            return []
        if not error:
            return []
    root = parse(PYTHON, content)
    if not root:
        return []
    if error and error.lineno and not _suits_another_python(root, error):
        return [Problem(error.lineno, error.msg)]
    return _tree_errors(root)


def _suits_another_python(root: Node, error: SyntaxError) -> bool:
    if isinstance(error, IndentationError):
        return False
    place = (error.lineno or 1) - 1, max((error.offset or 1) - 1, 0)
    node = root.descendant_for_point_range(place, place)
    while node and node.type != "block":
        if node.type in _OTHER_PYTHONS and not node.has_error:
            return True
        node = node.parent
    return False


def _tree_errors(root: Node) -> list[Problem]:
    """Returns the innermost errors, one for each line, since an outer one can span the file."""
    found: dict[int, Problem] = {}
    waiting = [root] if root.has_error else []
    while waiting:
        node = waiting.pop()
        children = node.children
        if inner := [child for child in children if child.has_error]:
            waiting += inner
            continue
        if node.is_missing:
            problem = Problem(first_line(node), f"missing {node.type if node.is_named else repr(node.type)}")
        elif node.is_error:
            unpaired = _unpaired((child.type, first_line(child)) for child in children)
            problem = unpaired[0] if unpaired else Problem(first_line(node), "invalid syntax")
        else:  # A hidden token is missing, such as the end of a statement.
            problem = Problem(last_line(node), "invalid syntax on or above this line")
        found[problem.line] = problem
    return sorted(found.values())


def _c_brackets(content: bytes) -> Iterator[tuple[str, int]]:
    """Of a conditional's branches only the first counts, since each may open the same bracket."""
    is_skipped: list[bool] = []  # One entry for each open conditional.
    line, counted = 1, 0
    for token in re.finditer(_C_TOKEN, content):
        directive = token["directive"] or b""
        if directive.startswith(b"if"):
            is_skipped.append(False)
        elif directive.startswith(b"el") and is_skipped:
            is_skipped[-1] = True
        elif directive == b"endif" and is_skipped:
            is_skipped.pop()
        elif token["bracket"] and not any(is_skipped):
            line, counted = line + content.count(b"\n", counted, token.start()), token.start()
            yield token["bracket"].decode(), line


def _unpaired(tokens: Iterable[tuple[str, int]]) -> list[Problem]:
    """Finds the first bracket with no partner, among tokens with their lines."""
    opened: list[tuple[str, int]] = []
    for token, line in tokens:
        if token in _CLOSERS:
            opened.append((token, line))
        elif token in _CLOSERS.values():
            if not opened:
                return [Problem(line, f"unmatched {token!r}")]
            if _CLOSERS[opened[-1][0]] != token:
                break
            opened.pop()
    return [Problem(line, f"{token!r} was never closed") for token, line in opened[-1:]]
