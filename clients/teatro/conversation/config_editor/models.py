"""The pages for providers and models."""

from teatro.config import manage, report
from teatro.config.choice import Chooser
from teatro.conversation.config_editor.editor import ADD, ConfigEditor
from teatro.conversation.frontend import Option, confirm
from teatro.services import models
from teatro.services.caller import Caller
from teatro.services.edit import Edit
from teatro_lib.settings.config import path_of, read_value
from teatro_lib.settings.edit import Scope
from teatro_lib.settings.providers import BARE_ADDRESS
from teatro_lib.settings.schema import ModelEntry, ProviderEntry

_DEFAULT, _REMOVE = Option("current", "Use by default"), Option("remove", "Remove")
_PINS = {
    "contextWindow": "Window, in tokens",
    "effort": "Reasoning effort",
    "temperature": "Temperature",
    "maxTokens": "Longest reply, in tokens",
    "toolCallMode": "Tool calls: native or xml",
    "prices.input": "Dollars per million tokens in",
    "prices.output": "Dollars per million tokens out",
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
            if (new := await editor.frontend.enter("The new provider's name")) and await _set_address(editor, new):
                await _set_key(editor, new)
            continue
        actions = [Option("key", "Save its key"), _DEFAULT, Option("address", "Change its address"), _REMOVE]
        action = await editor.frontend.pick(name, actions)
        if action == "key":
            await _set_key(editor, name)
        elif action == "address":
            await _set_address(editor, name)
        elif action == "current":
            await editor.change(models.choose_provider, name)
        elif action and await confirm(editor.frontend, f"Remove {name} and its models?"):
            await editor.change(models.remove_provider, name)


async def _set_address(editor: ConfigEditor, name: str) -> bool:
    words = (await editor.frontend.enter(f"The address of {name}, such as http://localhost:8080/v1") or "").split()
    return bool(words) and await editor.change(_save_address, name, "".join(words))


def _save_address(caller: Caller, scope: Scope, name: str, address: str) -> Edit:
    path = ("baseUrl",)
    return models.save_provider(caller, scope, name, {path: read_value(ProviderEntry, path, [address], "The address")})


async def _set_key(editor: ConfigEditor, name: str) -> None:
    if key := await editor.frontend.enter(f"The key for {name}. Leave it empty for none.", secret=True):
        await editor.change(_save_key, name, key)


def _save_key(caller: Caller, scope: Scope, provider: str, key: str) -> Edit:
    registry = caller.chooser().registry
    name = registry.get(provider).key_ref
    return models.save_key(caller, scope, name, key, manage.origin_for_key(registry, scope, name))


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
            if new := await editor.frontend.enter("The new model, as PROVIDER/ID"):
                await editor.change(models.save_model, new.strip(), {})
            continue
        action = await editor.frontend.pick(ref, [_DEFAULT, *(Option(*pin) for pin in _PINS.items()), _REMOVE])
        if action in _PINS:
            if words := (await editor.frontend.enter(f"{ref}: {_PINS[action]}") or "").split():
                await editor.change(_pin, ref, action, "".join(words))
        elif action == "current":
            await editor.change(models.choose_model, ref)
        elif action and await confirm(editor.frontend, f"Remove {ref}?"):
            await editor.change(models.remove_model, ref)


def _pin(caller: Caller, scope: Scope, ref: str, key: str, text: str) -> Edit:
    changes = {path_of(key): read_value(ModelEntry, path_of(key), [text], key)}
    return models.save_model(caller, scope, ref, changes, must_exist=True)
