"""The parts of a shell line, and what bash makes of one word."""

import re
from functools import cache, lru_cache

from msgspec import Struct


class Word(Struct, frozen=True):
    """`text` has its quotes removed, and its expansions as they were written.

    From `unknown_from` on, it is known only when the line runs. `glob` and `tilde` say that bash would expand those.
    """

    text: str
    unknown_from: int | None = None
    glob: bool = False
    tilde: bool = False

    @property
    def known(self) -> bool:
        return self.unknown_from is None


class Command(Struct, frozen=True):
    """One simple command. `wraps` marks one, such as `timeout`, that does nothing but run the next.

    `outer` is the command that runs this one, where one has it among its arguments.
    """

    words: tuple[Word, ...]
    wraps: bool = False
    outer: "Command | None" = None

    @property
    def program(self) -> str:
        return self.words[0].text.rpartition("/")[2]

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]

    @property
    def text(self) -> str:
        return " ".join([word.text for word in self.words])


class Line(Struct):
    """All that a line holds, at any depth. `reads` and `writes` are redirected files, and `assigned` is `NAME=value`.

    `unparsed` says why it may hold more commands than were found. `computes` names a construct, such as arithmetic,
    in which bash may evaluate data as code. `repeats` is set by a loop, and `has_subshell` by `( )`.
    """

    commands: list[Command] = []
    reads: list[Word] = []
    writes: list[Word] = []
    assigned: list[str] = []
    unparsed: str = ""
    computes: str = ""
    repeats: bool = False
    has_subshell: bool = False


@lru_cache(maxsize=1024)
def read_word(source: str) -> Word:
    text = ""
    unknown_from = brace = None
    glob = False
    for piece in _pieces().finditer(source):
        kind = piece.lastgroup or ""
        value = piece[kind]
        if kind == "double":
            expansion = _expansion().match(value)
            if expansion and unknown_from is None:
                unknown_from = len(text) + len(_unescape(expansion[1]))
            value = _unescape(value)
        elif kind == "escaped" and value == "\n":
            value = ""
        elif kind == "bare":
            glob = glob or "*" in value or "?" in value or "[" in value
            if brace is None and "{" in value:
                brace = len(text) + value.index("{")
        elif kind == "other" and unknown_from is None and source[piece.start() :] != "$":
            unknown_from = len(text)
        text += value
    if brace is not None and any(mark in text[brace:].rpartition("}")[0] for mark in (",", "..")):
        unknown_from = brace if unknown_from is None else min(brace, unknown_from)
    tilde = source.startswith("~")
    if tilde and source != "~" and not source.startswith("~/"):  # `~user`, `~+` and `~-`
        unknown_from = 0
    return Word(text, unknown_from, glob, tilde)


def _unescape(quoted: str) -> str:
    return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", quoted) if "\\" in quoted else quoted


@cache
def _pieces() -> re.Pattern[str]:
    return re.compile(
        r"""(?P<bare>[^'"\\$`<>]+)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*+)"|\\(?P<escaped>.)|(?P<other>.)""",
        re.DOTALL,
    )


@cache
def _expansion() -> re.Pattern[str]:
    """The text before the first expansion between double quotes. A `$` that ends a regex starts none."""
    return re.compile(r"((?:[^\\$`]|\\.|\$(?=$|[ |)/]|\\[^\n]))*+)[$`]", re.DOTALL)
