"""What is said to a shell and what it says back.

A shell starts before its command is known. It reads the command from one pipe, and reports on another: its state at
the start, and its status, folder and state at the end.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from teatro_actors.executor.process import state
from teatro_actors.executor.process.state import Listings, State, quote

COMMAND_PIPE, REPORT_PIPE = 198, 199  # These are out of the way of the descriptors that scripts use.

# Up to a delimiter, bash reads a pipe byte by byte. So the size comes first, but for macOS's bash, which lacks `-N`.
# With TMOUT in the environment, `read` would give up waiting.
_READ_REQUEST = (
    "__teatro_count=-N; ((BASH_VERSINFO > 3)) || __teatro_count=-n; "
    f"TMOUT= read -r __teatro_size <&{COMMAND_PIPE} && "
    f"TMOUT= IFS= LC_ALL=C read -r -d '' $__teatro_count $__teatro_size __teatro_setup <&{COMMAND_PIPE} || exit"
)

# One line, so that bash's messages count lines from the command's first. The report after `eval` serves a command
# that replaced the trap. Only if the trap then still runs is that report final: a signal runs it too, with status 0.
STARTUP = (
    "__teatro_report() { builtin unset __teatro_setup __teatro_command; "
    f'builtin printf \'\\0%s\\0%s\\0\' "$1" "${{PWD-}}"; {state.LIST}; '
    f"builtin printf '\\0end\\0'; }} >&{REPORT_PIPE}; "
    "__teatro_exit() { if [[ ${__teatro_status-} ]]; then builtin printf 'final\\0'; else __teatro_report $1; fi; }"
    f" >&{REPORT_PIPE}; __teatro_report 0; "
    f'{_READ_REQUEST}; exec {COMMAND_PIPE}<&-; eval "$__teatro_setup"; '
    "builtin trap '{ __teatro_exit $?; } 2>/dev/null' EXIT; builtin eval \"$__teatro_command\"; "
    '{ __teatro_status=$?; builtin set +xv; __teatro_report "$__teatro_status"; } 2>/dev/null; '
    'builtin exit "$__teatro_status"'
)
FINAL = b"\0end\0final\0"
DISMISSAL = b"4\nexit"
EXIT_FORMAT = r"\0%3d\0exit\0"  # For a shell that is not the executor's child, its parent adds this to the report.
_FIELDS = 4 + len(Listings._fields)  # A report has an empty field, the status, the folder, the listings and "end".


class Setup(NamedTuple):
    """What a shell is given before its command: `lines` to run, the user's `profile`, and the session's `changes`."""

    folder: str
    changes: State = {}
    profile: State = {}
    lines: Sequence[bytes] = ()
    last_line: bytes = b""


class Report(NamedTuple):
    """`changes` are how the shell's state differs from that of a new one with the same profile."""

    status: int
    folder: str
    changes: State


def request(command: str, setup: Setup) -> bytes:
    """Variables are set by the shell and not in its environment, where `LD_PRELOAD` would reach the sandbox's tool."""
    script = b"\n".join(
        [
            *setup.lines,
            b"cd -- " + quote(os.fsencode(setup.folder)) + b" || exit",
            *state.setup_lines(state.overlay(setup.profile, setup.changes)),
            setup.last_line,
            b"__teatro_command=" + quote(command.encode(errors="replace")),
        ]
    )
    return b"%d\n%b" % (len(script), script)


def holding_back_stderr(command: str) -> str:
    """Makes a command's stderr follow its output, and only if it fails. A pipe would wait for what it left running."""
    quoted = quote(command.encode(errors="replace")).decode()
    return (
        '__file=$(mktemp) && exec 196>"$__file" 197<"$__file" && rm -f "$__file" || exit; '
        f"( eval {quoted} ) 2>&196 196>&- 197<&- || {{ __status=$?; cat <&197; exit $__status; }}"
    )


def read_report(data: bytes, profile: State) -> Report | None:
    """Returns the shell's last report, or None if it made none after its command, as when it was killed or replaced."""
    fields = data.removesuffix(b"final\0").split(b"\0")[:-1]
    if len(fields) < 2 * _FIELDS:
        return None
    (_, _, _, *start, _), (_, status, folder, *end, last) = fields[:_FIELDS], fields[-_FIELDS:]
    if last != b"end" or not status.isdigit():
        return None
    return Report(int(status[:3]), os.fsdecode(folder), state.changes(Listings(*start), profile, Listings(*end)))


def split_exit(data: bytes) -> tuple[bytes, int | None]:
    """Returns what the shell reported, and the status that its parent added, if it has."""
    if data.endswith(b"\0exit\0") and data[-9:-6].strip().isdigit():
        return data[:-10], int(data[-9:-6])
    return data, None
