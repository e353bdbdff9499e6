"""The editor for settings."""

from teatro.conversation import verbs
from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.conversation.verbs import Verb, run_verb, words_of
from teatro.render import views
from teatro.services import settings
from teatro_lib.settings.config import as_text

VERBS = {
    "show": Verb(settings.rows, views.SETTINGS.text),
    "get": Verb(settings.get, as_text),
    "set": Verb(settings.save),
    "unset": Verb(settings.unset),
}


@command("config", "[show|get|set|unset …]")
async def config(conversation: Conversation, text: str) -> None:
    """Edit settings, providers, models, instructions and skills"""
    if text.startswith("-"):
        await verbs.run(conversation, "config", Verb(settings.merged, views.indented_json), words_of(text))
    elif text:
        await run_verb(conversation, "config", VERBS, words_of(text))
    else:
        from teatro.conversation.config_editor.main import edit_configuration

        with conversation.frontend.whole_screen():
            await edit_configuration(conversation)
    await conversation.resolve()
