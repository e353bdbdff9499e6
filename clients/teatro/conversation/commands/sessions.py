"""Starting, choosing and copying sessions."""

import time

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.leaving import may_leave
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
    if await may_leave(conversation, "/clear"):
        await conversation.new_session()
        conversation.frontend.clear()


@command("sessions", "[ID|NAME]")
async def sessions(conversation: Conversation, ref: str) -> None:
    """Go to another session of this project"""
    _require_switchable(conversation)
    await _switch(conversation, ref or await pick_session(conversation))


@command("resume", "[ID|NAME|WORDS]")
async def resume(conversation: Conversation, text: str) -> None:
    """Go back to an earlier session, or search for one"""
    _require_switchable(conversation)
    is_ref = text.isdecimal() or (text and any(each.name == text for each in await conversation.client.sessions()))
    await _switch(conversation, text if is_ref else await pick_session(conversation, text))


async def pick_session(conversation: Conversation, search: str = "") -> str:
    """Returns nothing if the user goes back. `search` looks at all that was said, and the picker at the titles."""
    options = [
        Option(
            str(each.id),
            each.name or each.title,
            f"session {each.id}, {each.status}, {time.strftime('%b %d %H:%M', time.localtime(each.updated))}",
        )
        for each in await conversation.client.sessions(search)
    ]
    if not options:
        raise NotFoundError(f"No session here holds {search!r}." if search else "This project has no sessions yet.")
    return await conversation.frontend.pick("Sessions", options, str(conversation.session_id or "")) or ""


def _require_switchable(conversation: Conversation) -> None:
    _require_free(conversation)
    if conversation.arguments.get("memory"):
        raise UsageError("This chat stores nothing, so it cannot join a stored session. Start one without --memory.")


async def _switch(conversation: Conversation, ref: str) -> None:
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
