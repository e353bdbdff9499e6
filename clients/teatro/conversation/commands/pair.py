"""Pairing a phone or another browser with the project's console."""

import asyncio

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import reports, views
from teatro_core.runtime.errors import UsageError


@command("pair", "[list|revoke ID|revoke all]")
async def pair(conversation: Conversation, text: str) -> None:
    """Show a code with which a device signs in to the console"""
    from teatro.services.daemons import invitation, lifecycle
    from teatro.services.daemons.access import Access

    operations = conversation.operations
    home, project = operations.home, operations.project
    match text.lower().split():
        case []:
            launch = lifecycle.Launch(operations.folder)
            daemon = await asyncio.to_thread(lifecycle.start, home, project, launch, operations.environment)
            conversation.frontend.say(reports.invitation(invitation.invite(home, daemon)), "drawing")
        case ["list"]:
            paired = await asyncio.to_thread(Access(home, project).pairings)
            conversation.frontend.say(views.PAIRINGS.text(paired))
        case ["revoke", ref]:
            gone = await asyncio.to_thread(Access(home, project).revoke, None if ref == "all" else ref)
            conversation.frontend.say(views.unpaired(gone))
        case _:
            raise UsageError("Use it like this: /pair, /pair list, /pair revoke ID or /pair revoke all")
