"""Writes the script that a shell is sent, and reads the report that it sends back.

A shell starts before its command is known. It reads the command from one pipe, and reports on another: its exported
variables at the start, and its status, folder and variables at the end.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

Exports = dict[bytes, bytes | None]

COMMAND_PIPE, REPORT_PIPE = 198, 199  # out of the way of the descriptors that scripts use

OWN_PREFIX = b"__teatro_"  # of the variables that hold the command, among others
# With TMOUT in the environment, `read` would give up waiting.
READ_REQUEST = (
    f"TMOUT= IFS= read -r -d '' __teatro_setup <&{COMMAND_PIPE} && "
    f"TMOUT= IFS= read -r -d '' __teatro_command <&{COMMAND_PIPE} || exit"
)

# One line, so that bash's messages count lines from the command's first. The report after `eval` serves a command
# that replaced the trap. Only if the trap then still runs is that report final: a signal runs it too, with status 0.
STARTUP = (
    '__teatro_report() { builtin printf \'\\0%s\\0%s\\0\' "$1" "${PWD-}"; builtin declare -px; '
    f"builtin printf '\\0end\\0'; }} >&{REPORT_PIPE}; "
    "__teatro_exit() { if [[ ${__teatro_status-} ]]; then builtin printf 'final\\0'; else __teatro_report $1; fi; }"
    f" >&{REPORT_PIPE}; __teatro_report 0; "
    f'{READ_REQUEST}; exec {COMMAND_PIPE}<&-; eval "$__teatro_setup"; '
    "trap '{ __teatro_exit $?; } 2>/dev/null' EXIT; eval \"$__teatro_command\"; "
    '{ __teatro_status=$?; set +xv; __teatro_report "$__teatro_status"; } 2>/dev/null; builtin exit "$__teatro_status"'
)
FINAL = b"\0end\0final\0"
DISMISSAL = b"exit\0\0"
EXIT_FORMAT = r"\0%3d\0exit\0"  # for a shell that is not the executor's child, its parent adds this to the report

_KEPT_BY_BASH = (b"PWD", b"OLDPWD", b"SHLVL", b"_")
_DECLARATION = rb"""(?ms)^declare -([a-zA-Z]+) (\w+)(?:="((?:[^"\\]|\\.)*+)"|=\$'((?:[^'\\]|\\.)*+)'|=\(.*?\))?$"""


class Report(NamedTuple):
    status: int
    folder: str
    exports: Exports


def request(command: str, folder: str, exports: Exports, first_lines: Sequence[str] = ()) -> bytes:
    """Variables are set by the shell and not in its environment, where `LD_PRELOAD` would reach the sandbox's tool."""
    setup = [*map(str.encode, first_lines), b"cd -- " + _quote(os.fsencode(folder)) + b" || exit"]
    for name, value in exports.items():
        if not name.startswith(OWN_PREFIX):  # or one command could put another in the place of the next
            setup.append(b"unset -v " + _quote(name) if value is None else b"export " + _quote(name + b"=" + value))
    return b"\n".join(setup) + b"\0" + command.encode(errors="replace") + b"\0"


def holding_back_stderr(command: str) -> str:
    """Wraps a command so that its stderr comes last, and only if it fails. A pipe would wait for its children."""
    quoted = _quote(command.encode(errors="replace")).decode()
    return (
        '__file=$(mktemp) && exec 196>"$__file" 197<"$__file" && rm -f "$__file" || exit; '
        f"( eval {quoted} ) 2>&196 196>&- 197<&- || {{ __status=$?; cat <&197; exit $__status; }}"
    )


def read_report(data: bytes) -> Report | None:
    """Returns the shell's last report, or None if it made none after its command, as when killed or replaced."""
    fields = data.removesuffix(b"final\0").split(b"\0")
    if len(fields) < 11 or fields[-2] != b"end" or not fields[-5].isdigit():
        return None
    return Report(int(fields[-5][:3]), os.fsdecode(fields[-4]), _changes(fields[3], fields[-3]))


def split_exit(data: bytes) -> tuple[bytes, int | None]:
    """Returns what the shell reported, and the status that its parent added, if it has."""
    if data.endswith(b"\0exit\0") and data[-9:-6].strip().isdigit():
        return data[:-10], int(data[-9:-6])
    return data, None


def _quote(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"


def _changes(before: bytes, after: bytes) -> Exports:
    if before == after:
        return {}
    differing = set(before.split(b"\n")) ^ set(after.split(b"\n"))
    if all(line.partition(b"=")[0].removeprefix(b"declare -x ") in _KEPT_BY_BASH for line in differing):
        return {}
    old, new = _variables(before), _variables(after)
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name) and name not in _KEPT_BY_BASH}


def _variables(listing: bytes) -> dict[bytes, bytes]:
    variables = {}
    for match in re.finditer(_DECLARATION, listing):
        _, name, quoted, escaped = match.groups()
        if quoted is not None:
            variables[name] = re.sub(rb'\\([\\"$`])', rb"\1", quoted)
        elif escaped is not None:
            escaped = re.sub(rb"\\(.)", lambda pair: b"\x1b" if pair[1] == b"E" else pair[0], escaped)
            variables[name] = escaped.decode("unicode_escape").encode("latin-1", "replace").replace(b"\0", b"")
    return variables
