"""Finds every command, redirect and assignment in a shell line."""

import re
from functools import lru_cache

from teatro_lib.policy.words import Command, Line, read_word
from teatro_lib.policy.wrappers import unwrap

MAX_LINE_LENGTH = 200_000
MAX_OPERATORS = 4_000  # on some errors, the grammar takes time with the square of their number
MAX_COMMANDS = 2_000
MAX_WRAPPER_DEPTH = 8
KEYWORDS = frozenset(
    "! case coproc do done elif else esac fi for function if in select then until while [[ ]] { }".split()  # noqa: SIM905
)
DECLARERS = ("declare", "export", "local", "readonly", "typeset", "unset")  # Their arguments are assignments.


@lru_cache(maxsize=128)
def parse_line(text: str) -> Line:
    """The commands include those that wrappers run, such as `env`, `xargs` and `sh -c`. Do not change the result."""
    line = Line()
    if len(text) > MAX_LINE_LENGTH:
        line.unparsed = f"it is longer than {MAX_LINE_LENGTH:,} characters"
    elif len(text) > MAX_OPERATORS and sum(map(text.count, "|&;(")) > MAX_OPERATORS:
        line.unparsed = f"it has more than {MAX_OPERATORS:,} operators and brackets"
    else:
        _add_script(text, line, 0)
    return line


@lru_cache(maxsize=8)
def guess_commands(text: str) -> list[Command]:
    """What an unparsed line may hold, by cutting it at every operator without regard to quotes."""
    pieces = re.split(r"[;&|\n()`]", text[:MAX_LINE_LENGTH].replace("\\\n", ""))[:MAX_COMMANDS]
    return [Command(tuple(map(read_word, words))) for words in map(str.split, pieces) if words]


def _add_script(text: str, line: Line, depth: int) -> None:
    from teatro_lib.policy.syntax import read_tree

    pending = [(command, depth) for command in read_tree(text, line)[::-1]]
    while pending:
        if len(line.commands) == MAX_COMMANDS:
            line.unparsed = f"it has more than {MAX_COMMANDS:,} commands"
            return
        command, depth = pending.pop()
        name = command.words[0]
        if not name.known or (name.glob and name.text != "["):
            line.unparsed = "a program's name is only known when it runs"
        elif name.text in KEYWORDS:
            line.unparsed = f"`{name.text}` is out of place"
        elif name.text in DECLARERS:
            _add_declared(command, line)
        inner = unwrap(command)
        if inner is None:
            line.commands.append(command)
            continue
        line.commands.append(Command(command.words, inner.transparent, command.outer))
        line.assigned += inner.assigned
        line.unparsed = line.unparsed or inner.unknown
        if depth == MAX_WRAPPER_DEPTH:
            line.unparsed = f"it nests more than {MAX_WRAPPER_DEPTH} wrappers"
            return
        pending += [(Command(found.words, outer=command), depth + 1) for found in inner.commands[::-1]]
        if inner.script:
            _add_script(inner.script, line, depth + 1)


def _add_declared(command: Command, line: Line) -> None:
    """The tree shows only assignments that are written bare, but `export 'PATH=x'` and `unset PATH` work too."""
    known = {assignment.partition("=")[0] for assignment in line.assigned}
    for word in command.words[1:]:
        name, sign, _ = word.text.partition("=")
        if (word.glob and not sign) or (word.unknown_from is not None and word.unknown_from <= len(name)):
            line.computes = line.computes or "a variable whose name is only known when it runs"
        elif name not in known and not name.startswith("-") and (sign or command.program == "unset"):
            line.assigned.append(f"{name}=$")
