"""The user's own programs: the shell and the editor."""

import asyncio
import codecs
import contextlib
import functools
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable
from typing import IO

SHOWN_LINES = 200
KEPT_CHARACTERS = 1_000_000
MAX_RC_SECONDS = 5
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


async def run_shell(command: str, folder: str, show: Callable[[list[str]], None]) -> str:
    """Shows the first lines as they come, and returns the end of the output. Cancelling it kills the command."""
    shell, script = os.environ.get("SHELL") or "/bin/sh", command.replace("\0", "")
    if listing := _DEFINITIONS.get(os.path.basename(shell)):
        file = await asyncio.to_thread(_definitions_of, shell, listing)
        script = f". {shlex.quote(file.name)} 2>/dev/null; eval {shlex.quote(script)}"
    process = await asyncio.create_subprocess_exec(
        *(shell, "-c", script),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    decoder, kept, tail, count = codecs.getincrementaldecoder("utf-8")("replace"), "", "", 0
    try:
        while chunk := await process.stdout.read(2**16):
            text = decoder.decode(chunk)
            kept = (kept + text)[-KEPT_CHARACTERS:]
            *lines, tail = (tail[-2000:] + text).split("\n")
            show([line.removesuffix("\r") for line in lines[: max(0, SHOWN_LINES - count)]])
            count += len(lines)
            await asyncio.sleep(0)
        code = await process.wait()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
        raise
    ending = []
    if count > SHOWN_LINES:
        ending.append(f"… {count - SHOWN_LINES:,} more lines")
    elif tail:
        ending.append(tail)
    if code:
        ending.append(f"[exit code {code}]")
    show(ending)
    if len(kept) == KEPT_CHARACTERS:  # half a line could be half a secret, which the redactor would not know
        kept = "[the start is left out]\n" + kept.partition("\n")[2]
    return "\n".join([f"I ran: {command}", kept, *ending])


def editor_command(path: str) -> tuple[str, ...]:
    """The variable may hold arguments too, as in `code --wait`."""
    return ("/bin/sh", "-c", f'{os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"} "$1"', "sh", path)
