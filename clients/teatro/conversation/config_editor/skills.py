"""The page for skills."""

from functools import partial

from teatro.conversation import calls
from teatro.conversation.config_editor.editor import ConfigEditor
from teatro.conversation.frontend import Option, confirm
from teatro.render import views
from teatro.services import settings
from teatro.services.skills import actions
from teatro.services.skills.manage import SkillStore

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
        rows = SkillStore(loaded.home, loaded.project, loaded.environment).rows(enabled())
        return [
            *_ACTIONS,
            *(Option(row.name, row.name + (" (on)" if row.active else ""), row.description) for row in rows),
        ]

    change = partial(editor.run, view=views.skill_changes, in_worktree=True)
    async for name in editor.choices("Skills", options):
        if name == "+refresh":
            await change(actions.refresh)
        elif name in ("+search", "+install"):
            asking = (
                _search(editor) if name == "+search" else editor.frontend.enter("A path, a git URL or owner/repo@skill")
            )
            if source := await asking:
                await change(actions.install, source.strip(), project=editor.in_project)
        else:
            turn = Option("false", "Turn off") if name in enabled() else Option("true", "Turn on for every task")
            action = await editor.frontend.pick(name, [turn, Option("remove", "Remove")])
            if action == turn.value:
                await editor.run(settings.save, f"skills.{name}.enabled", [action], project=editor.in_project)
            elif action and await confirm(editor.frontend, f"Remove {name}?"):
                await change(actions.remove, name, project=editor.in_project)


async def _search(editor: ConfigEditor) -> str | None:
    if not (words := await editor.frontend.enter("What should the skill be about?")):
        return None
    found = await calls.call(editor.conversation, lambda caller: actions.search(caller, [words], limit=30), [])
    if not found:
        editor.frontend.say(views.CATALOGUE.empty, "quiet")
        return None
    options = [Option(row.source, row.name, f"{row.installs:,} installs, {row.source}") for row in found]
    return await editor.frontend.pick("Install which?", options)
