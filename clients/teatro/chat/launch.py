"""Opens the chat. The prompt is drawn first, and the editor and the connection load behind it."""

import atexit
import functools
import os
import sys

from teatro.chat.early_input import EarlyInput
from teatro.chat.options import ChatOptions
from teatro.chat.screen import PROMPT, Screen
from teatro.plain_text import paint, printable, wants_colour
from teatro_core import VERSION
from teatro_core.runtime.errors import UsageError
from teatro_core.util.project import working_folder


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"


@functools.cache
def greet(folder: str | None) -> tuple[Screen, EarlyInput]:
    """Take the terminal and draw the prompt, once. The entry point may do so before it loads anything else."""
    shown, user_home = working_folder(folder), os.path.expanduser("~")
    shown = "~" + shown[len(user_home) :] if f"{shown}/".startswith(f"{user_home}/") else shown
    screen, colour = Screen(), wants_colour(sys.stdout)
    atexit.register(screen.release)
    screen.take()
    screen.print(f"{paint('Teatro', 'bold', colour)} {paint(printable(f'{VERSION} · {shown}'), 'dim', colour)}\n")
    early = EarlyInput(screen, paint(PROMPT, "cyan", colour))
    atexit.register(early.finish)
    return screen, early


def open_chat(opening: ChatOptions) -> int:
    from teatro.calling_process import require_own_process

    require_own_process()
    if not has_terminal():
        raise UsageError('The chat needs a terminal that can move its cursor. For one task, run: teatro "goal"')
    screen, early = greet(opening.folder)
    try:
        import asyncio

        from teatro.chat.app import Chat

        asyncio.run(Chat(screen, opening, wants_colour(sys.stdout)).run(early))
    finally:
        early.finish()
        screen.release()
    return 0
