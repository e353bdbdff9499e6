"""Plain shell lines: words joined by `&&`, `|` and the like. Most lines are such, and need no syntax tree."""

import re
from functools import cache

KEYWORDS = frozenset(
    "! case coproc do done elif else esac fi for function if in select then until while [[ ]] { }".split()  # noqa: SIM905
)
DECLARERS = ("declare", "export", "local", "readonly", "typeset", "unset")  # their arguments are assignments
_NOT_PROGRAMS = KEYWORDS.union(DECLARERS)
_COUNT = "[1-9][0-9]{0,17}"
# Of constants, and such that it cannot fail: a leading zero makes a number octal.
_ARITHMETIC = rf"\$\(\( *+(?:0|{_COUNT})(?: *+(?:[+*-] *+0|[+*/%-] *+{_COUNT}))*+ *+\)\)"


def split_plain(text: str) -> list[list[str]] | None:
    """The words of each command, as they were written. None for any other line."""
    commands = []
    words: list[str] = []
    for word, operator, other in _tokens().findall(text.strip(" \t\n") + ";"):
        if word:
            words.append(word)
        elif other or (operator and (not words or "=" in words[0] or words[0] in _NOT_PROGRAMS)):
            return None
        elif operator:
            commands.append(words)
            words = []
    return None if words else commands


@cache
def _tokens() -> re.Pattern[str]:
    expansion = rf"\$(?:[A-Za-z_][A-Za-z0-9_]*+|\?)|{_ARITHMETIC}"
    word = rf"""(?:[\w@%+=:,./~^*?-]|'[^'\0\r\f\v]*+'|"(?:[^"\\$`\0\r\f\v]|{expansion})*+"|{expansion})++(?![<>])"""
    discarded = r"(?<=[ \t])(?:2>&1|[12]?> ?/dev/null)(?=[ \t;|]|&&)"
    return re.compile(rf"[ \t]+|{discarded}|({word})|(&&|\|\||[|;\n])|(.+)", re.DOTALL)
