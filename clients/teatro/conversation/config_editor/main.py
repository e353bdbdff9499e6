"""The first page, and those for plain settings and instructions."""

import os

from teatro.conversation.config_editor.editor import ConfigEditor
from teatro.conversation.config_editor.mcp import edit_servers
from teatro.conversation.config_editor.models import edit_models, edit_providers
from teatro.conversation.config_editor.skills import edit_skills
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.services import settings
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_lib.settings import fields
from teatro_lib.settings.config import MASK, as_text, path_of, setting_rows
from teatro_lib.settings.edit import home_scope, project_scope
from teatro_lib.settings.schema import Settings

_RESET = ""


async def edit_configuration(conversation: Conversation) -> None:
    editor = ConfigEditor(conversation)
    pages = {
        "Settings": (edit_settings, "mode, limits, compaction, sandbox and the rest"),
        "Providers": (edit_providers, "addresses and keys"),
        "Models": (edit_models, "the default one, windows and prices"),
        "Instructions": (edit_instructions, "what every task is told"),
        "MCP servers": (edit_servers, "add, change and remove"),
        "Skills": (edit_skills, "turn on, find, install and remove"),
    }

    def options() -> list[Option]:
        scope = Option("scope", f"Saves to: {'this project' if editor.in_project else 'your home'}", "Enter switches")
        return [*(Option(name, name, detail) for name, (_, detail) in pages.items()), scope]

    async for chosen in editor.choices("Configuration", options):
        if chosen == "scope":
            editor.in_project = not editor.in_project
            continue
        try:
            await pages[chosen][0](editor)
        except TeatroError as error:
            editor.frontend.say(str(error), "error")


async def edit_settings(editor: ConfigEditor) -> None:
    def options() -> list[Option]:
        rows = setting_rows(editor.load())
        return [
            Option(r.key, r.key, as_text(r.value) + (f" ({r.layer})" if r.layer != "built-in" else "")) for r in rows
        ]

    async for key in editor.choices("Settings", options):
        field = fields.find_field(Settings, path_of(key), key)
        row = next(row for row in setting_rows(editor.load()) if row.key == key)
        now, title = "" if row.value in (None, [], MASK) else as_text(row.value), f"{key}: {field.key.description}"
        if words := fields.choices(field.type):
            value = await editor.frontend.pick(title, [*(Option(w, w) for w in words), Option(_RESET, "Reset")], now)
        else:
            title += f"\nIt takes {fields.describe_type(field.type)}. Leave it empty to reset it."
            value = await editor.frontend.enter(title, now, field.key.secret)
        if value is None or value.strip() == now:
            continue
        if value.strip():
            await editor.run(settings.save, key, [value], project=editor.in_project)
        else:
            await editor.run(settings.unset, key, project=editor.in_project)


async def edit_instructions(editor: ConfigEditor) -> None:
    loaded = editor.load()
    scope = (
        project_scope(loaded.home, loaded.folder, loaded.environment) if editor.in_project else home_scope(loaded.home)
    )
    path = os.path.join(scope.directory, "instructions.md")
    if scope.is_project and os.path.realpath(path) != path:
        raise UsageError(f"{path} is reached through a link. Edit it yourself, if you mean to.")
    os.makedirs(scope.directory, exist_ok=True)
    await editor.frontend.edit(path)
    editor.frontend.say(
        f"{path} applies from the next task on." if os.path.exists(path) else "Nothing was saved.", "quiet"
    )
