"""Sets up a model for a command that finds none."""

from collections.abc import Mapping
from typing import Any

from teatro.sdk.operations import Operations, overrides_from
from teatro_core.settings.resolve import NoKeyError, NoModelError, Resolved

MISSING = (NoModelError, NoKeyError)


def set_up_model(operations: Operations, arguments: Mapping[str, Any], ask: bool) -> None:
    from teatro.onboarding import ensure_model

    ensure_model(operations.folder, operations.environment, overrides_from(arguments), ask, operations.notify)


def resolve_or_set_up(operations: Operations, goal: str, arguments: Mapping[str, Any], ask: bool) -> Resolved:
    try:
        return operations.resolve(goal, arguments)
    except MISSING:
        set_up_model(operations, arguments, ask)
    return operations.resolve(goal, arguments)
