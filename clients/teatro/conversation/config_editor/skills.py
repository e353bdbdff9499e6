"""The page for skills."""

import asyncio
import os

from teatro.conversation import subcommand
from teatro.conversation.config_editor.editor import ConfigEditor
from teatro.conversation.frontend import Option
from teatro.services.skills.manage import Shelf

_ACTIONS = (
    Option("+search", "Search the catalogue…"),
    Option("+install", "Install…", "from a path or a repository"),
    Option("+refresh", "Refresh those installed"),
)


async def edit_skills(editor: ConfigEditor) -> None:
    def enabled() -> list[str]:
        return [name for name, skill in editor.load().settings.skills.items() if skill.enabled]

    def options() -> list[Option]:
        loaded = editor.load()
        rows = Shelf(loaded.home, loaded.project, os.environ).rows(enabled())
        return [
            *_ACTIONS,
            *(Option(row.name, row.name + (" (on)" if row.active else ""), row.description) for row in rows),
        ]

    async for name in editor.choices("Skills", options):
        if name == "+refresh":
            await subcommand.show(editor.conversation, "skills", "refresh")
        elif name in ("+search", "+install"):
            asking = (
                _search(editor) if name == "+search" else editor.host.enter("A path, a git URL or owner/repo@skill")
            )
            if source := await asking:
                await editor.change("skills install", source.strip())
        else:
            turn = Option("false", "Turn off") if name in enabled() else Option("true", "Turn on for every task")
            action = await editor.host.pick(name, [turn, Option("remove", "Remove")])
            if action == turn.value:
                await editor.change("config set", f"skills.{name}.enabled", action)
            elif action and await editor.confirm(f"Remove {name}?"):
                await editor.change("skills remove", name)


async def _search(editor: ConfigEditor) -> str | None:
    from teatro.services.skills import catalogue

    if not (words := await editor.host.enter("What should the skill be about?")):
        return None
    found = await asyncio.to_thread(catalogue.search, words, 30, os.environ)
    if not found:
        editor.host.say("The catalogue has no such skill. Try fewer words.", "quiet")
        return None
    options = [Option(row.source, row.name, f"{row.installs:,} installs, {row.source}") for row in found]
    return await editor.host.pick("Install which?", options)
