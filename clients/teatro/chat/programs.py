"""The user's own programs: the shell and the editor."""

import asyncio
import codecs
import contextlib
import functools
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from typing import IO

from teatro.chat.pseudo_terminal import PseudoTerminal

SHOWN_LINES = 200
KEPT_CHARACTERS = 1_000_000
MAX_RC_SECONDS = 5
_NO_PAGER = {"PAGER": "cat", "GIT_PAGER": "cat"}  # What a pager shows would not reach the model.
ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
# A full-screen program draws text in pieces, in which the redactor would not know a secret.
_FULL_SCREEN = r"(?s)\x1b\[(?:\?(?:1049|1047|47)h|[23]?J|[\d;]*H).*"
# These print a shell's functions and aliases, in a form that it reads again.
_DEFINITIONS = {
    "bash": "echo shopt -s extglob expand_aliases; declare -f; alias -p",
    "zsh": "echo unalias -a; functions; alias -L",
}


@functools.cache
def _definitions_of(shell: str, listing: str) -> IO[bytes]:
    """Runs the rc file once, apart from any command, so that a broken or noisy one spoils none."""
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115 (It lasts as long as the chat.)
    nothing, script = subprocess.DEVNULL, f"{{ {listing}; }} >|{shlex.quote(file.name)}"
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(
            [shell, "-ic", script],
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            start_new_session=True,
            timeout=MAX_RC_SECONDS,
        )
    return file


async def run_shell(
    command: str,
    folder: str,
    show: Callable[[list[str]], None],
    lend: Callable[[], contextlib.AbstractContextManager[None]],
) -> str:
    """Shows the first lines as they come, and returns the end of the output. Cancelling it kills the command.

    Once the command needs keys, it has the terminal that `lend` frees.
    """
    shell, script = os.environ.get("SHELL") or "/bin/sh", command.replace("\0", "")
    if listing := _DEFINITIONS.get(os.path.basename(shell)):
        file = await asyncio.to_thread(_definitions_of, shell, listing)
        script = f". {shlex.quote(file.name)} 2>/dev/null; eval {shlex.quote(script)}"
    terminal, write = PseudoTerminal(), None
    decoder, kept, tail, count = codecs.getincrementaldecoder("utf-8")("replace"), "", "", 0
    is_full_screen = False
    try:
        await terminal.start((shell, "-c", script), folder, os.environ | _NO_PAGER)
        with contextlib.ExitStack() as lending:
            while (chunk := await terminal.read()) is not None:
                if write is None and terminal.is_wanted:
                    lending.enter_context(lend())
                    write = lending.enter_context(terminal.joined())
                    write(tail.encode())  # It may be the question that waits for an answer.
                text = decoder.decode(chunk)
                *lines, tail = (tail[-2000:] + text).split("\n")
                if write:
                    write(chunk)
                else:
                    show([_plain(line) for line in lines[: max(0, SHOWN_LINES - count)]])
                    count += len(lines)
                if not is_full_screen:
                    kept += text
                    if write and (
                        drawing := re.compile(_FULL_SCREEN).search(kept, max(0, len(kept) - len(text) - 2000))
                    ):
                        kept, is_full_screen = kept[: drawing.start()] + "[A program used the whole screen.]", True
                    if len(kept) > 2 * KEPT_CHARACTERS:
                        kept = kept[-KEPT_CHARACTERS:]
            if write and _plain(tail) and not is_full_screen:
                write(b"\r\n")
    finally:
        code = await terminal.close()
    ending = []
    if count > SHOWN_LINES:
        ending.append(f"… {count - SHOWN_LINES:,} more lines")
    elif _plain(tail) and not write:
        ending.append(_plain(tail))
    if code:
        ending.append(f"[exit code {code}]")
    show(ending)
    if len(kept) >= KEPT_CHARACTERS:  # half a line could be half a secret, which the redactor would not know
        kept = "[the start is left out]\n" + kept[-KEPT_CHARACTERS:].partition("\n")[2]
    output = "\n".join(map(_plain, kept.split("\n")))
    return "\n".join([f"I ran: {command}", output, *([f"[exit code {code}]"] if code else [])])


def _plain(line: str) -> str:
    """Returns a line without its colours, and of a progress bar only the last drawing."""
    return re.sub(ESCAPES, "", line).rstrip("\r").rpartition("\r")[2]


def editor_command(path: str) -> tuple[str, ...]:
    """The variable may hold arguments too, as in `code --wait`."""
    return ("/bin/sh", "-c", f'{os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"} "$1"', "sh", path)
