"""The machines that run tools."""

from teatro.conversation import calls
from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import views
from teatro.services.caller import Caller


@command("workers")
async def workers(conversation: Conversation, _: str) -> None:
    """List the connected workers and their load"""
    from teatro.services.workers.listing import connected, rows_of

    def table(caller: Caller) -> str:
        found = connected(caller)
        return f"{views.WORKERS.text(rows_of(found))}\n{views.waiting_calls(found)}".rstrip()

    await calls.show(conversation, table)
