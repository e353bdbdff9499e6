"""Hands work or a question to another running session."""

import os

from teatro import AsyncClient
from teatro.conversation.conversation import Conversation, heading_of
from teatro.conversation.registry import command
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError


@command("send", "SESSION TASK")
async def send(conversation: Conversation, text: str) -> None:
    """Hand work to another running session"""
    target, words = await _address(conversation, text, "send")
    async with AsyncClient(target.project, conversation.operations.environment) as client:
        work = r.HandOver(sender=_own_name(conversation), text=words)
        await client.complete(client.operations.ask(work, target.info.id or 0))
    conversation.frontend.say(f"Handed to {_name(target)}, which works under its own rules.", "quiet")


@command("ask", "SESSION QUESTION")
async def ask(conversation: Conversation, text: str) -> None:
    """Ask another running session a question"""
    target, words = await _address(conversation, text, "ask")
    conversation.frontend.say(f"Asked {_name(target)}. Its answer will show here.", "quiet")
    conversation.spawn(_await_answer(conversation, target, words))


async def _await_answer(conversation: Conversation, target: r.LiveSession, question: str) -> None:
    sender, name = _own_name(conversation), _name(target)
    async with AsyncClient(target.project, conversation.operations.environment) as client:
        client.operations.connection.attendee = e.Attendee(label=f"{sender}, asking")
        session = await client.attach(target.info.id or 0)
        while session.feed.behind:
            session.feed.queue.clear()
            await client.complete(client.operations.connection.catch_up(session.feed))
        session.feed.queue.clear()
        await session.tell(r.HandOver(sender=sender, question=True, text=question))
        # With no chat there, the question joins the running task at once.
        heard = not any(attendee.takes_work for attendee in target.attendees)
        async for event in session.events(forever=True):
            if isinstance(event, e.UserMessage):
                heard = heard or event.text.startswith(heading_of(sender, question=True))
            elif isinstance(event, e.Presence) and not heard:
                if not any(attendee.takes_work for attendee in event.attendees.values()):
                    raise TeatroError(f"The chat on {name} ended before it took the question.")
            elif isinstance(event, e.TaskTerminated) and heard:
                if not event.final:
                    raise TeatroError(f"{name} gave no answer. {event.error}")
                conversation.frontend.say(f"{name} answers, and your next message takes it along:", "quiet")
                conversation.frontend.say(event.final, "markdown")
                conversation.data.append(f"I asked the session {name}: {question}\nIt answered: {event.final}")
                return


async def _address(conversation: Conversation, text: str, verb: str) -> tuple[r.LiveSession, str]:
    """The session that the first word names, by project, number, name or `project#number`, and the other words."""
    ref, *words = text.split(maxsplit=1)
    own = (conversation.operations.project, conversation.session_id)
    live = await conversation.client.complete(conversation.operations.live())
    others = [each for each in live if (each.project, each.info.id) != own]
    found = [each for each in others if ref.lower() in _names(each, own[0])]
    if len(found) == 1 and words:
        return found[0], words[0]
    conversation.frontend.give_back(f"/{verb} {text}")
    if len(found) > 1:
        raise UsageError(f"{ref} could be {' or '.join(map(_name, found))}. Name one.")
    if found:
        raise UsageError(f"Add what to {verb} after {ref}.")
    running = f"These are: {', '.join(map(_name, others))}." if others else "No other session is."
    raise NotFoundError(f"No session called {ref} is running. {running} A chat has one after its first message.")


def _names(session: r.LiveSession, own_project: str) -> list[str]:
    names = [_name(session), os.path.basename(session.project), session.project, session.info.name]
    return [name.lower() for name in names] + ([str(session.info.id)] if session.project == own_project else [])


def _name(session: r.LiveSession) -> str:
    return f"{os.path.basename(session.project)}#{session.info.id}"


def _own_name(conversation: Conversation) -> str:
    number = conversation.session_id
    return os.path.basename(conversation.operations.project) + (f"#{number}" if number else "")
