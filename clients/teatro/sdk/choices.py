"""Converts between a task's arguments and the mode and model that a session keeps."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from teatro.config.choice import AUTO
from teatro.config.resolved import Resolved
from teatro_core.messages.events import ChoiceMade
from teatro_core.messages.model import Model
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.providers import BARE_ADDRESS

OF_ONE_PROVIDER = ("base_url", "api_key", "protocol")
Resolve = Callable[[str, Mapping[str, Any]], Resolved]


def choice_of(arguments: Mapping[str, Any], model: Model) -> ChoiceMade:
    """Returns what the user chose, apart from what the settings give. `arguments` resolve to `model`."""
    mode = arguments.get("mode") or ""
    if arguments.get("model") == AUTO:
        return ChoiceMade(mode=mode, model=AUTO, provider=arguments.get("provider") or "")
    if not (arguments.get("model") or arguments.get("provider")):
        return ChoiceMade(mode=mode)
    provider = "" if model.provider == BARE_ADDRESS else model.provider
    return ChoiceMade(mode=mode, model=model.name, provider=provider, base_url=model.base_url)


def overruled(choice: ChoiceMade, arguments: Mapping[str, Any]) -> ChoiceMade:
    """Returns the part of a session's choice that no flag overrides."""
    if any(arguments.get(name) for name in ("model", "provider", "base_url")):
        choice = ChoiceMade(mode=choice.mode)
    return replace(choice, mode="") if arguments.get("mode") else choice


def restore(choice: ChoiceMade, arguments: Mapping[str, Any], resolve: Resolve) -> tuple[dict[str, Any], str]:
    """Returns the changes to `arguments` that bring a choice back, and what to tell the user."""
    changes: dict[str, Any] = {"mode": choice.mode} if choice.mode else {}
    kept = [f"{choice.mode} mode"] if choice.mode else []
    missing = ""
    if choice.model and (model := _model_changes(choice, arguments, resolve)):
        changes |= model
        kept.append(f"the model {choice.model}")
    elif choice.model:
        missing = f"The session's model, {choice.model}, is not set up here. The usual one is used."
    told = f"This session keeps {' and '.join(kept)}." if kept else ""
    return changes, f"{told} {missing}".strip()


def _model_changes(choice: ChoiceMade, arguments: Mapping[str, Any], resolve: Resolve) -> dict[str, Any]:
    """The address is only compared, and never adopted, so that no key follows it to another host."""
    named: dict[str, Any] = {"model": choice.model}
    elsewhere = named | dict.fromkeys((*OF_ONE_PROVIDER, "context_window")) | {"provider": choice.provider or None}
    if choice.model == AUTO and (arguments.get("provider") or "") == choice.provider:
        return named
    candidates = [elsewhere]
    with contextlib.suppress(UsageError):
        now = resolve("", arguments).options.models[0]
        if now.base_url == choice.base_url:
            candidates.insert(0, named if now.name == choice.model else named | {"context_window": None})
    for changes in candidates:
        with contextlib.suppress(UsageError):
            model = resolve("", {**arguments, **changes}).options.models[0]
            if choice.model == AUTO or (model.name, model.base_url) == (choice.model, choice.base_url):
                return changes
    return {}
