"""Moves a conversation into a worktree and back. Sessions belong to a folder, so each move starts a new one."""

import asyncio

from teatro.conversation.conversation import Conversation
from teatro.sdk.operations import Operations
from teatro.services.worktree import Worktree


async def enter_worktree(conversation: Conversation) -> None:
    worktree = Worktree(conversation.operations)  # not in a thread, where an interrupt would orphan it
    await _move(conversation, worktree)
    conversation.frontend.say(f"{worktree.greeting} Your next message starts a new session.")
    conversation.spawn(_finish_at_exit(conversation, worktree))


async def leave_worktree(conversation: Conversation) -> None:
    worktree = conversation.operations
    assert isinstance(worktree, Worktree)
    await _move(conversation, worktree.origin)
    conversation.frontend.say(await _finish(conversation, worktree))


async def _move(conversation: Conversation, operations: Operations) -> None:
    await conversation.new_session()
    conversation.client.close()
    conversation.operations = conversation.client.operations = operations
    conversation.frontend.changed()


async def _finish_at_exit(conversation: Conversation, worktree: Worktree) -> None:
    try:
        await asyncio.Event().wait()  # closing the conversation cancels this
    finally:
        if conversation.operations is worktree:
            conversation.frontend.say(await _finish(conversation, worktree))


async def _finish(conversation: Conversation, worktree: Worktree) -> str:
    live = await conversation.client.complete(conversation.operations.live())
    return worktree.finish(any(each.project == worktree.project and each.info.status == "running" for each in live))
