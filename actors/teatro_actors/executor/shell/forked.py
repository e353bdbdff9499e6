"""Shells that are forks of a bash which has run no command. A fork costs a sixth of starting a new bash.

It shares `$$` with its parent, ends at errors that a new bash would pass over, and has nobody to report its death.
So it gets only lines that run programs, and can neither change their shell nor tell which one they are in.
"""

import os
import re
from collections.abc import Iterable

from teatro_actors.executor.shell.script import COMMAND_PIPE, READ_REQUEST, REPORT_PIPE, Exports, Report
from teatro_lib.policy.plain import split_plain

# All that bash 5.3 has built in, but for cd, pwd, echo, true and false. Even printf and test can assign to a variable.
BUILTINS = frozenset(
    """. alias bg bind break builtin caller command compgen complete compopt continue declare dirs disown enable eval
    exec exit export fc fg getopts hash help history jobs kill let local logout mapfile popd printf pushd read
    readarray readonly return set shift shopt source suspend test time times trap type typeset ulimit umask unalias
    unset wait""".split()  # noqa: SIM905
)
# Read when bash starts, and ignored by the privileged one that is forked.
_START_UP_VARIABLES = (b"BASH_ENV", b"BASH_FUNC_", b"BASHOPTS", b"SHELLOPTS", b"CDPATH", b"GLOBIGNORE")
_OF_THE_SHELL = r"\$(?:_|BASH|PPID|SECONDS|SHLVL|LINENO)"
_END = b"\0forked\0"

# The trap runs after a signal, whose status bash does not always tell.
SCRIPT = (
    f"{READ_REQUEST}; exec {COMMAND_PIPE}<&-; set +mp --; trap '__report \"$(($? ? $? : 143))\"' EXIT; "
    "trap 'exit 129' HUP; trap 'exit 130' INT; "
    'eval "$__teatro_setup"; eval "$__teatro_command"; __report $?; trap - EXIT'
)
FUNCTIONS = f'__report() {{ printf \'%s\\0%s\\0forked\\0\' "$1" "${{PWD-}}" >&{REPORT_PIPE}; }}'


def is_ruled_out_by(environment: Iterable[bytes]) -> bool:
    return any(name.startswith(_START_UP_VARIABLES) for name in environment)


def can_run(command: str) -> bool:
    commands = split_plain(command)
    if commands is None or re.search(_OF_THE_SHELL, command):
        return False
    return all(name not in BUILTINS and re.fullmatch(r"[\w./~+-]+", name) for name, *_ in commands)


def read_report(data: bytes, exports: Exports) -> Report | None:
    """`exports` are those that the shell was given. None until it has reported."""
    if not data.endswith(_END):
        return None
    status, _, folder = data.removesuffix(_END).partition(b"\0")
    return Report(int(status[:3]), os.fsdecode(folder), exports) if status.isdigit() else None
