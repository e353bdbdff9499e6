"""Pairing a phone or another browser with the project's console."""

import asyncio

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro_core.runtime.errors import UsageError


@command("pair", "[list|revoke ID|revoke all]")
async def pair(conversation: Conversation, text: str) -> None:
    """Show a code with which a device signs in to the console"""
    from teatro.services.daemons import invitation, lifecycle

    place = conversation.operations
    match text.lower().split():
        case []:
            launch = lifecycle.Launch(place.folder)
            daemon = await asyncio.to_thread(lifecycle.start, place.home, place.project, launch, place.environment)
            conversation.host.say(invitation.as_text(invitation.invite(place.home, daemon)))
        case ["list"]:
            await subcommand.show(conversation, "daemon", "pairings")
        case ["revoke", ref]:
            await subcommand.show(conversation, "daemon", "unpair", ref)
        case _:
            raise UsageError("Use it like this: /pair, /pair list, /pair revoke ID or /pair revoke all")
