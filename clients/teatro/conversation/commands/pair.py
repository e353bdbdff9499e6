"""Pairing a phone or another browser with the project's console."""

import asyncio

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import views
from teatro_core.runtime.errors import UsageError


@command("pair", "[list|revoke ID|revoke all]")
async def pair(conversation: Conversation, text: str) -> None:
    """Show a code with which a device signs in to the console"""
    from teatro.services.daemons import invitation, lifecycle
    from teatro.services.daemons.access import Access

    place = conversation.operations
    match text.lower().split():
        case []:
            launch = lifecycle.Launch(place.folder)
            daemon = await asyncio.to_thread(lifecycle.start, place.home, place.project, launch, place.environment)
            conversation.host.say(invitation.as_text(invitation.invite(place.home, daemon)))
        case ["list"]:
            paired = await asyncio.to_thread(Access(place.home, place.project).pairings)
            conversation.host.say(views.PAIRINGS.text(paired))
        case ["revoke", ref]:
            gone = await asyncio.to_thread(Access(place.home, place.project).revoke, None if ref == "all" else ref)
            conversation.host.say(views.unpaired(gone))
        case _:
            raise UsageError("Use it like this: /pair, /pair list, /pair revoke ID or /pair revoke all")
