"""Runs a subcommand for a slash command, so that the two cannot differ."""

import asyncio
import contextlib
import subprocess
import sys

from teatro.conversation.conversation import Conversation
from teatro.conversation.verbs import words_of as words_of

TEATRO = (sys.executable, "-P", "-c", "from teatro.cli.launcher.entry import main; main()")
_OF_THE_WORKTREE = ("undo", "refactor", "cost", "audit", "skills", "daemon")  # the others are about settings


async def output_of(conversation: Conversation, *words: str, stdin: str = "") -> tuple[str, bool]:
    """All that it printed, and whether it succeeded."""
    process = await asyncio.create_subprocess_exec(
        *TEATRO,
        *words,
        cwd=conversation.operations.folder if words[0] in _OF_THE_WORKTREE else conversation.settings_folder,
        env=conversation.operations.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate(stdin.encode(errors="replace"))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    lines = output.decode(errors="replace").splitlines()
    return "\n".join(line.removeprefix("teatro: ") for line in lines), process.returncode == 0


async def show(conversation: Conversation, *words: str, stdin: str = "") -> bool:
    text, succeeded = await output_of(conversation, *words, stdin=stdin)
    conversation.host.say(text, "plain" if succeeded or "\n" in text else "error")
    return succeeded
