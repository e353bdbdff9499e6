"""The machines that run tools."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.conversation.subcommand import show


@command("workers")
async def workers(conversation: Conversation, _: str) -> None:
    """List the connected workers and their load"""
    await show(conversation, "workers")
