"""Sets up a model for a command that finds none."""

from collections.abc import Mapping
from typing import Any

from teatro.config.choice import NoKeyError, NoModelError
from teatro.config.resolved import Resolved
from teatro.sdk.operations import Operations

MISSING = (NoModelError, NoKeyError)


def set_up_model(operations: Operations, arguments: Mapping[str, Any], ask: bool) -> None:
    """Call after one of `MISSING`, then resolve again. Raises the error if it still stands.

    With `ask` it may use the user's terminal, if there is one. It never reads stdin.
    """
    from teatro.wizard.first_run import settle

    settle(operations.folder, operations.environment, arguments, ask, operations.notify)


def resolve_or_set_up(operations: Operations, goal: str, arguments: Mapping[str, Any], ask: bool) -> Resolved:
    try:
        return operations.resolve(goal, arguments)
    except MISSING:
        set_up_model(operations, arguments, ask)
    return operations.resolve(goal, arguments)
