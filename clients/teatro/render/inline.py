"""Markdown within a block: emphasis, code spans and links."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from teatro.palette import BOLD, CYAN, ITALIC, STRIKE, UNDERLINE
from teatro.plain_text import printable
from teatro.render.rows import Row

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRIKE}


@lru_cache(maxsize=512)  # a preview renders the same cells again at every delta
def inline(source: str, style: str = "") -> Row:
    """Returns the styled runs of `source`. The result is shared: do not change it."""
    if not re.search(r"[*_`~\[<&\\]", source):
        return [(source.replace("\t", " "), style)]
    runs: Row = []
    styles = [style]
    links: list[tuple[int, str]] = []

    def add(text: str, extra: str = "") -> None:
        # Entities such as &#27; have only now become characters.
        runs.append((printable(text).replace("\t", " "), ";".join(filter(None, dict.fromkeys([*styles, extra])))))

    for token in _parser().parseInline(source)[0].children or ():
        if token.type in ("softbreak", "hardbreak"):
            add("\n")
        elif token.type == "code_inline":
            add(token.content, CYAN)
        elif token.type == "link_open":
            links.append((len(runs), str(token.attrs["href"])))
            styles.append(UNDERLINE)
        elif token.type == "link_close":
            styles.pop()
            start, target = links.pop()
            if token.markup != "autolink" and "".join(text for text, _ in runs[start:]) != target:
                add(f" ({target})")
        elif token.type == "image":
            add(f"[image: {token.content}] ({token.attrs['src']})")
        elif token.nesting > 0:
            styles.append(_STYLES[token.tag])
        elif token.nesting < 0:
            styles.pop()
        else:
            add(token.content)
    return runs


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from teatro.render.signs import keep_signs

    class Parser(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url  # targets are shown, not followed, so they stay as written

    return Parser("commonmark", {"html": False}).enable("strikethrough").use(keep_signs)
