"""The editor for settings."""

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command


@command("config", "[show|get|set|unset …]")
async def config(conversation: Conversation, text: str) -> None:
    """Edit settings, providers, models, instructions and skills"""
    if text:
        await subcommand.show(conversation, "config", *subcommand.words_of(text))
    else:
        from teatro.conversation.config_editor.main import edit_configuration

        with conversation.host.whole_screen():
            await edit_configuration(conversation)
    await conversation.resolve()
