"""Which keys edit a message."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command, switch
from teatro_lib.settings.config import set_setting
from teatro_lib.settings.edit import home_scope


@command("vim", "[on|off]")
async def vim(conversation: Conversation, text: str) -> None:
    """Edit messages with Vi's keys, or with Emacs's"""
    wanted = switch(text, (await conversation.resolve()).settings.cli.vim)
    path = set_setting(home_scope(conversation.operations.home), "cli.vim", [str(wanted).lower()])
    holds = (await conversation.resolve()).settings.cli.vim
    where = f"Saved in {path}." if holds == wanted else "This project's `cli.vim` overrules yours."
    conversation.frontend.say(f"{'Vi' if holds else 'Emacs'} keys edit messages in the terminal. {where}", "quiet")
