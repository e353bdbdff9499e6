"""Saving or copying the whole conversation."""

import os

from teatro.conversation import calls
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.plain_text import printable
from teatro.services.caller import Caller
from teatro_core.messages.requests import FindSession
from teatro_core.runtime.errors import UsageError


@command("export", "[FILE]")
async def export(conversation: Conversation, name: str) -> None:
    """Save this session as Markdown, or copy it"""
    from teatro.render.export import as_markdown

    def markdown(caller: Caller) -> str:
        with caller:
            title = caller.complete(caller.operations.ask_one(FindSession(), session)).title
            events = caller.complete(caller.operations.stored_events(session))
        return "".join(map(printable, as_markdown(title, events, full=True)))

    frontend, session = conversation.frontend, conversation.stored_session()
    name = name.strip("\"'")
    if "\0" in name:
        raise UsageError("A file's name cannot hold a NUL character.")
    if not name:
        suggested = f"teatro-session-{session}.md"
        options = [Option("", "Copy to the clipboard"), Option(suggested, f"Save as {suggested}")]
        if (chosen := await frontend.pick("Export this session", options)) is None:
            return None
        name = chosen
    text = await calls.call(conversation, markdown, [], in_worktree=True)
    if not name:
        return frontend.copy(text)
    path = os.path.join(conversation.operations.folder, os.path.expanduser(name))
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists. Name a new file: /export FILE") from None
    return frontend.say(f"Saved in {path}. The secrets that Teatro found are placeholders there.", "copyable")
