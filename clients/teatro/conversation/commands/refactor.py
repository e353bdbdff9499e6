"""Refactorings in a conversation."""

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation, Draft
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.render.transcript import fenced
from teatro.services.refactor import split_goal
from teatro_core.runtime.errors import TeatroError, UsageError


@command("refactor", "rename|move|extract|split ...")
async def refactor(conversation: Conversation, text: str) -> None:
    """Rename, move, extract or split code"""
    words = subcommand.words_of(text)
    if words[0] == "split":
        if len(words) != 2:
            raise UsageError("Name one file: /refactor split FILE")
        return await conversation.send(Draft(split_goal(words[1], conversation.operations.folder)), later=True)
    if conversation.busy:
        raise UsageError("A task is running, and may be changing these files. Wait for it, or interrupt it.")
    preview, succeeded = await subcommand.output_of(conversation, "refactor", *words, "--dry-run")
    if not succeeded or "--help" in words:
        return conversation.host.say(preview, "plain" if succeeded else "error")
    conversation.host.say(fenced(preview, "diff"), "markdown")
    if "--dry-run" in words:
        return None
    choices = [Option("no", "No"), Option("yes", "Yes")]
    if "--yes" in words or await conversation.host.pick("Apply this?", choices) == "yes":
        session = conversation.session.id if conversation.session else None
        here = ["--session", str(session)] if session else []
        said, succeeded = await subcommand.output_of(conversation, "refactor", *words, "--yes", *here)
        if not succeeded:
            raise TeatroError(said)
        undo = "/undo"
        if not session:  # /undo alone looks only at the chat's own session
            listed = await conversation.client.checkpoints()
            undo += "".join([f" {each.id}" for each in listed if each.task and not each.session.isdecimal()][:1])
        conversation.host.say(f"Applied. {undo} takes it back.", "quiet")
    return None
