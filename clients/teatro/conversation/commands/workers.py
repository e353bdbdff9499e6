"""The machines that run tools."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import views


@command("workers")
async def workers(conversation: Conversation, _: str) -> None:
    """List the connected workers and their load"""
    from teatro.services.workers.listing import rows_of

    found = await conversation.client.complete(conversation.operations.workers())
    conversation.frontend.say(f"{views.WORKERS.text(rows_of(found))}\n{views.waiting_calls(found)}".rstrip())
