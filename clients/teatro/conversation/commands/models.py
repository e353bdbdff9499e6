"""The model of this chat."""

import asyncio
from typing import Any, get_args

from teatro.config.choice import AUTO, Chooser
from teatro.config.resolve import chooser_for
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.sdk.choices import OF_ONE_PROVIDER
from teatro_core.messages.model import Effort
from teatro_core.runtime.errors import UsageError

_ANOTHER = ""
_DEFAULT = "default"


@command("model", "[NAME]")
async def model(conversation: Conversation, name: str) -> None:
    """Choose the model for this chat"""
    from teatro.config.report import current_provider

    operations, frontend = conversation.operations, conversation.frontend
    flags = {key: conversation.arguments.get(key) for key in (*OF_ONE_PROVIDER, "provider", "model", "trust")}
    chooser = chooser_for(operations.home, conversation.settings_folder, operations.environment, flags)
    if not name:
        chosen = await frontend.pick("Model for this chat", *await asyncio.to_thread(model_options, chooser))
        name = (await frontend.enter("PROVIDER/ID, or an id alone") if chosen == _ANOTHER else chosen) or ""
    if not name.strip():
        return
    before = current_provider(chooser)
    provider = chooser.split(name.strip(), before)[0]
    changes: dict[str, Any] = {"model": name.strip(), "context_window": None}
    if provider and (before is None or provider.name != before.name):
        changes |= dict.fromkeys(OF_ONE_PROVIDER) | {"provider": provider.name}  # a key must not follow to another host
    now = (await conversation.choose(**changes)).options.models[0]
    described = "picked for each message" if name == AUTO else f"{now.name} at {now.base_url}"
    frontend.say(f"From the next task on, the model is {described}.", "quiet")


@command("effort", "[LEVEL]")
async def effort(conversation: Conversation, text: str) -> None:
    """Choose how hard the model reasons"""
    options = [Option(_DEFAULT, _DEFAULT, "as the settings say"), *(Option(name, name) for name in get_args(Effort))]
    current = conversation.arguments.get("effort") or _DEFAULT
    level = text.lower() or await conversation.frontend.pick("Reasoning effort", options, current)
    if level is None:
        return
    if level not in (names := [option.value for option in options]):
        raise UsageError(f"There is no effort {text!r}. Give one of: {', '.join(names)}.")
    resolved = await conversation.resolve(effort=None if level == _DEFAULT else level)
    now = resolved.options.models[0].effort or "the model's default"
    conversation.frontend.say(f"From the next task on, the effort is {now}.", "quiet")


def model_options(chooser: Chooser) -> tuple[list[Option], str]:
    """The models that could answer now, and the current one."""
    from teatro.config import report
    from teatro_lib.settings.providers import BARE_ADDRESS

    keyed = {row.name for row in report.provider_rows(chooser) if row.key_source or row.current}
    options, current = [], ""
    for row in report.model_rows(chooser):
        if row.provider in keyed or row.layer in ("home", "project"):
            ref = row.model_id if row.provider == BARE_ADDRESS else row.ref
            price = f", ${row.prices.input:g} in, ${row.prices.output:g} out" if row.prices else ""
            options.append(Option(ref, ref, f"{row.context_window // 1000}K window{price}"))
            current = ref if row.current else current
    return [*options, Option(AUTO, AUTO, "picks for each message"), Option(_ANOTHER, "Another…")], current
