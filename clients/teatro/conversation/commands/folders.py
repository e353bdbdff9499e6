"""Adds other folders to the project."""

import os

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.conversation.verbs import words_of


@command("add-dir", "[DIR...]")
async def add_dir(conversation: Conversation, text: str) -> None:
    """Make another folder part of the project, or list those that are"""
    say, before = conversation.frontend.say, await conversation.added_folders()
    if not text:
        return say("\n".join(before) or "No folder is added. Add one like this: /add-dir ../library", "quiet")
    is_one_name = os.path.isdir(os.path.join(conversation.settings_folder, os.path.expanduser(text)))
    resolved = await conversation.resolve(add_dirs=[*before, *([text] if is_one_name else words_of(text))])
    new = [folder for folder in resolved.options.added_folders if folder not in before]
    if not new:
        return say("That is part of the project already.", "quiet")
    when = " The running task goes on without it." if conversation.busy else ""
    return say(f"Added {', '.join(new)}. Tools, commands and undo cover it from the next task on.{when}", "quiet")
