"""The pages for providers and models."""

from teatro.config import report
from teatro.config.choice import Chooser
from teatro.conversation.config_editor.editor import ADD, ConfigEditor
from teatro.conversation.frontend import Option
from teatro_lib.settings.providers import BARE_ADDRESS

_DEFAULT, _REMOVE = Option("current", "Use by default"), Option("remove", "Remove")
_PINS = {
    "--context-window": "Window, in tokens",
    "--effort": "Reasoning effort",
    "--temperature": "Temperature",
    "--max-tokens": "Longest reply, in tokens",
    "--tool-call-mode": "Tool calls: native or xml",
    "--input-price": "Dollars per million tokens in",
    "--output-price": "Dollars per million tokens out",
}


async def edit_providers(editor: ConfigEditor) -> None:
    def options() -> list[Option]:
        rows = [row for row in report.provider_rows(Chooser(editor.load())) if row.name != BARE_ADDRESS]
        rows.sort(key=lambda row: (not row.current, not row.key_source))
        marks = [
            f"{'default, ' if row.current else ''}{'has a key, ' if row.key_source else ''}{row.base_url}"
            for row in rows
        ]
        return [ADD, *(Option(row.name, row.name, mark) for row, mark in zip(rows, marks, strict=True))]

    async for name in editor.choices("Providers", options):
        if name == ADD.value:
            if (new := await editor.host.enter("The new provider's name")) and await _set_address(editor, new):
                await _set_key(editor, new)
            continue
        actions = [Option("key", "Save its key"), _DEFAULT, Option("address", "Change its address"), _REMOVE]
        action = await editor.host.pick(name, actions)
        if action == "key":
            await _set_key(editor, name)
        elif action == "address":
            await _set_address(editor, name)
        elif action == "current" or (action and await editor.confirm(f"Remove {name} and its models?")):
            await editor.change(f"provider {action}", name)


async def _set_address(editor: ConfigEditor, name: str) -> bool:
    words = (await editor.host.enter(f"The address of {name}, such as http://localhost:8080/v1") or "").split()
    return bool(words) and await editor.change(f"provider add --base-url={''.join(words)}", name)


async def _set_key(editor: ConfigEditor, name: str) -> None:
    if key := await editor.host.enter(f"The key for {name}. Leave it empty for none.", secret=True):
        await editor.change("keys set", Chooser(editor.load()).registry.get(name).key_ref, stdin=key)


async def edit_models(editor: ConfigEditor) -> None:
    def options() -> list[Option]:
        rows = [row for row in report.model_rows(Chooser(editor.load())) if row.provider != BARE_ADDRESS]
        rows.sort(key=lambda row: (not row.current, row.layer not in ("home", "project")))
        return [
            ADD,
            *(Option(r.ref, r.ref, f"{'default, ' if r.current else ''}{r.context_window:,} tokens") for r in rows),
        ]

    async for ref in editor.choices("Models", options):
        if ref == ADD.value:
            if new := await editor.host.enter("The new model, as PROVIDER/ID"):
                await editor.change("model add", new.strip())
            continue
        action = await editor.host.pick(ref, [_DEFAULT, *(Option(*pin) for pin in _PINS.items()), _REMOVE])
        if action in _PINS:
            if words := (await editor.host.enter(f"{ref}: {_PINS[action]}") or "").split():
                await editor.change(f"model update {action}={''.join(words)}", ref)
        elif action == "current" or (action and await editor.confirm(f"Remove {ref}?")):
            await editor.change(f"model {action}", ref)
