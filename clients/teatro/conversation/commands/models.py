"""The model of this chat."""

import asyncio
from typing import Any

from teatro.config.choice import AUTO, Chooser
from teatro.config.resolve import chooser_for
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.sdk.choices import OF_ONE_PROVIDER

_ANOTHER = ""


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
