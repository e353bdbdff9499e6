"""The page for MCP servers."""

import os
import shlex
from typing import Any

import msgspec

from teatro.config.manage_mcp import change_server, remove_server
from teatro.conversation.config_editor.editor import ADD, ConfigEditor
from teatro.conversation.frontend import Option, confirm
from teatro.conversation.verbs import words_of
from teatro.render import views
from teatro.services import mcp_actions
from teatro_core.runtime.errors import UsageError
from teatro_lib.mcp.config import Configured, configured_servers
from teatro_lib.settings.edit import Scope

_STATUS = Option("+status", "Try them all…")
_LISTS = ("args", "readOnlyTools", "allowedSenders", "approvers")
_TABLES = ("env", "headers")
_COMMON = ("description", "timeoutSeconds", "readOnlyTools", "allowedSenders", "approvers")


async def edit_servers(editor: ConfigEditor) -> None:
    def options() -> list[Option]:
        servers = configured_servers(editor.load().layers).items()
        return [
            ADD,
            _STATUS,
            *(Option(name, s.name + (" (off)" if s.entry.disabled else ""), s.source) for name, s in servers),
        ]

    async for chosen in editor.choices("MCP servers", options):
        if chosen == _STATUS.value:
            await editor.run(mcp_actions.status, view=views.servers)
        elif chosen != ADD.value:
            await _edit_server(editor, chosen)
        elif (name := await editor.frontend.enter("Its name")) and (
            target := words_of(await editor.frontend.enter("Its command or address") or "")
        ):
            await editor.run(mcp_actions.add, name.strip(), target, project=editor.in_project)


async def _edit_server(editor: ConfigEditor, name: str) -> None:
    """A change goes to the file that holds the server."""

    def current() -> tuple[Configured, dict[str, Any]]:
        server = configured_servers(editor.load().layers)[name]
        return server, msgspec.to_builtins(server.entry)

    def options() -> list[Option]:
        server, values = current()
        keys = ("url", "headers", *_COMMON) if server.entry.url else ("command", "args", "env", "cwd", *_COMMON)
        fields = [Option(key, key, _shown(key, values)) for key in keys]
        switch = Option("disabled", "Turn on" if server.entry.disabled else "Turn off")
        return [*([] if server.problem else [*fields, switch]), Option("remove", "Remove", server.problem)]

    async for key in editor.choices(name, options):
        server, values = current()
        scope = Scope(editor.load().home, os.path.dirname(server.source))
        if key == "remove":
            if await confirm(editor.frontend, f"Remove {server.name}?"):
                remove_server(scope, server.name)
                return
        elif key == "disabled":
            change_server(scope, server.name, key, None if server.entry.disabled else True)
        elif key in _TABLES:
            if (table := await _edited_table(editor, key, values.get(key, {}))) is not None:
                change_server(scope, server.name, key, table or None)
        elif (
            text := await editor.frontend.enter(f"{key}. Leave it empty to reset it.", _shown(key, values))
        ) is not None:
            change_server(scope, server.name, key, _value(key, text.strip()))


async def _edited_table(editor: ConfigEditor, key: str, table: dict[str, str]) -> dict[str, str] | None:
    """The values may be keys, so none is shown."""
    name = await editor.frontend.pick(key, [ADD, *(Option(name, name) for name in table)])
    name = await editor.frontend.enter("Its name") if name == ADD.value else name
    title = "Its value, ${VARIABLE} or ${vault:NAME}. Leave it empty to remove it."
    if not name or (value := await editor.frontend.enter(title, secret=True)) is None:
        return None
    return table | {name.strip(): value.strip()} if value.strip() else {k: v for k, v in table.items() if k != name}


def _shown(key: str, values: dict[str, Any]) -> str:
    value = values.get(key, "")
    return shlex.join(map(str, value)) if key in _LISTS + _TABLES else str(value)


def _value(key: str, text: str) -> object:
    if not text or key not in (*_LISTS, "timeoutSeconds"):
        return text or None
    try:
        return words_of(text) if key in _LISTS else float(text)
    except ValueError:
        raise UsageError("Give a number of seconds.") from None
