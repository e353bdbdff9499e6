"""Keeps the signs of code and names that Markdown would take for markup, as in src/*.ts, a*b*c or __init__.py."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_EMPHASES = ("em", "strong", "s")
_MARKUP_SIGNS = "*_`~[]<>#|!&-"  # before any other sign, a backslash belongs to a path or a pattern


def keep_signs(parser: MarkdownIt) -> None:
    """Installs the rule, as a plugin of markdown-it."""
    parser.core.ruler.before("text_join", "keep_signs", _keep_signs)


def _keep_signs(state: StateCore) -> None:
    for block in state.tokens:
        tokens = [token for token in block.children or () if token.content or token.type != "text"]
        opened = []
        for index, token in enumerate(tokens):
            if token.info == "escape" and token.content not in _MARKUP_SIGNS:
                token.content = token.markup
            elif token.tag in _EMPHASES and token.nesting > 0:
                opened.append(index)
            elif token.tag in _EMPHASES and _is_code(tokens, start := opened.pop(), index):
                for sign in (tokens[start], token):
                    sign.type, sign.tag, sign.nesting, sign.content = "text", "", 0, sign.markup


def _is_code(tokens: list[Token], start: int, end: int) -> bool:
    """Emphasis stands around whole words. Only ASCII counts, since Chinese and Japanese have no spaces."""
    sign = tokens[start].markup
    before, first, last, after = (_text_at(tokens, index) for index in (start - 1, start + 1, end - 1, end + 1))
    if re.fullmatch(r"[\w/.=]", before[-1:], re.ASCII) and not (
        before.endswith("/") and _follows_emphasis(tokens, start)
    ):
        return True
    if re.match(r"\w|[./]\w", after, re.ASCII) and not last.endswith(":"):
        return True
    if sign == "*":
        return first.startswith((".", "/", "_")) or last.endswith(("/", "_", "-"))
    if sign == "_":
        return end == start + 2 and first.isidentifier()
    return sign == "__" or (first.startswith("/") and last.endswith("/"))


def _follows_emphasis(tokens: list[Token], start: int) -> bool:
    """Says whether a slash joins this emphasis to the one before, as in **yes**/**no**."""
    return start > 1 and tokens[start - 1].content == "/" and tokens[start - 2].tag in _EMPHASES


def _text_at(tokens: list[Token], index: int) -> str:
    return tokens[index].content if 0 <= index < len(tokens) and tokens[index].type == "text" else ""
