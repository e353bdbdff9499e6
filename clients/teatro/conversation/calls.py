"""Calls a service for a conversation, away from the event loop, and shows what it returns."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from typing import TypeVar

from teatro.conversation.conversation import Conversation
from teatro.services.caller import Caller

T = TypeVar("T")


async def call(
    conversation: Conversation, work: Callable[[Caller], T], warnings: list[str], in_worktree: bool = False
) -> T:
    """Runs `work` in a thread, in the folder where the chat opened, or with `in_worktree` where it works now."""
    operations, arguments = conversation.operations, dict(conversation.arguments)
    folder = operations.folder if in_worktree else conversation.settings_folder
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(Caller(folder, operations.environment, warnings.append, **arguments)))
            except Exception as error:
                outcome.set_exception(error)

    # Python waits for a pool's threads at exit, so a slow download would keep the chat from ending.
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def show(conversation: Conversation, work: Callable[[Caller], str], in_worktree: bool = False) -> None:
    """Says the text of `work` and then its warnings, which are said even if it fails."""
    text = ""
    warnings: list[str] = []
    try:
        text = await call(conversation, work, warnings, in_worktree)
    finally:
        if said := "\n".join(filter(None, [text, *warnings])):
            conversation.frontend.say(said)
