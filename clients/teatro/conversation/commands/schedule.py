"""Schedules."""

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro_core.runtime.errors import UsageError


@command("schedule", "[add|run|runs|enable|disable …]")
async def schedule(conversation: Conversation, text: str) -> None:
    """List, add and run scheduled tasks"""
    words = subcommand.words_of(text) or ["list"]
    if words[0] == "trust":  # it would accept the files before they were seen
        raise UsageError("Run `teatro schedule trust` in a terminal, where it shows each file and asks.")
    await subcommand.show(conversation, "schedule", *words)
