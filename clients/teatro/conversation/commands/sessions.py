"""Starting, choosing and copying sessions."""

import time

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro_core.runtime.errors import NotFoundError, UsageError


def _require_free(conversation: Conversation) -> None:
    """Leaving would cancel a task that has no other client and is not detached."""
    if not (conversation.others or conversation.state.detached):
        conversation.require_idle()


@command("new", "[TITLE]")
async def new(conversation: Conversation, title: str) -> None:
    """Start a new session"""
    _require_free(conversation)
    await conversation.new_session()
    conversation.set_arguments(title=title)
    conversation.frontend.say("Your next message starts a new session.", "quiet")


@command("clear")
async def clear(conversation: Conversation, _: str) -> None:
    """Clear the screen and start a new session"""
    _require_free(conversation)
    await conversation.new_session()
    conversation.frontend.clear()


@command("sessions", "[ID|NAME]")
async def sessions(conversation: Conversation, ref: str) -> None:
    """Go to another session of this project"""
    _require_free(conversation)
    if conversation.arguments.get("memory"):
        raise UsageError("This chat stores nothing, so it cannot join a stored session. Start one without --memory.")
    if not ref:
        options = [
            Option(
                str(each.id),
                f"{each.id} {each.name or each.title}",
                f"{each.status}, {time.strftime('%b %d %H:%M', time.localtime(each.updated))}",
            )
            for each in await conversation.client.sessions()
        ]
        if not options:
            raise NotFoundError("This project has no sessions yet.")
        current = str(conversation.session.id) if conversation.session else ""
        ref = await conversation.frontend.pick("Sessions", options, current) or ""
    if ref:
        info = await conversation.client.switch(ref)
        conversation.frontend.say(f"Session {info.id}: {info.title}", "quiet")
        await conversation.join(info.id or 0)


@command("fork")
async def fork(conversation: Conversation, _: str) -> None:
    """Go on in a copy of this session"""
    _require_free(conversation)
    original = conversation.stored_session()
    copy = await conversation.client.fork(original)
    conversation.frontend.say(f"Session {copy.id} is a copy of {original}:", "quiet")
    await conversation.join(copy.id or 0)
