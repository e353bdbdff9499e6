"""Asks before a command that would stop running work."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import confirm


async def may_leave(conversation: Conversation, command: str) -> bool:
    stopped = conversation.stopped_by_leaving()
    return not stopped or await confirm(conversation.frontend, f"{command} would stop {stopped}. Go on?")
