"""Parses with tree-sitter, within limits of size and time."""

from __future__ import annotations

import importlib
import re
import time
from typing import TYPE_CHECKING

from teatro_actors.executor.syntax.languages import BASH, PYTHON, Language

if TYPE_CHECKING:
    import tree_sitter

MAX_SIZE = 2_000_000
MAX_SECONDS = 2.0  # of the thread's own processor time, so that a busy machine gives the same result
MAX_INDENT = 300  # Python's scanner overruns a buffer at about 380 levels, and crashes.
CHUNK = 4096


def parse(language: Language, content: bytes) -> tree_sitter.Node | None:
    """Returns the tree's root, or None past a limit.

    The parser holds the interpreter's lock. Both callbacks run Python, which lets other threads take their turn.
    """
    import tree_sitter

    if len(content) > MAX_SIZE:
        return None
    if language is PYTHON and re.search(rb"\n[ \t]{%d}" % MAX_INDENT, content):
        return None
    if language is BASH:  # Its scanner reads past a table for some characters outside ASCII, and can crash.
        content = re.sub(rb"[\x80-\xff]", b"_", content)
    if language.newer_syntax:
        content = re.sub(language.newer_syntax, lambda match: re.sub(rb"\w", b" ", match[0]), content)
    module, function = language.grammar
    parser = tree_sitter.Parser(tree_sitter.Language(getattr(importlib.import_module(module), function)()))
    deadline = time.thread_time() + MAX_SECONDS
    try:
        tree = parser.parse(
            lambda offset, _: content[offset : offset + CHUNK],
            progress_callback=lambda *_: time.thread_time() > deadline,
        )
    except ValueError:  # The deadline has passed.
        return None
    return tree.root_node


def first_line(node: tree_sitter.Node) -> int:
    return node.start_point[0] + 1


def last_line(node: tree_sitter.Node) -> int:
    """A node that takes its line break along ends on that line, and not on the next."""
    row, column = node.end_point
    return max(first_line(node), row + 1 if column else row)
