"""What a tool is: a Struct of arguments and a function."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, Generic

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Effect, Intent, Need, Output, Passage, Text, ToolSpec, Trait
from teatro_lib.toolkit.spec import A, describe
from teatro_lib.toolkit.text import ToolError, clip, text

__all__ = ["Preview", "Tool", "ToolError", "clip", "text"]


class Preview(Struct, frozen=True):
    """What a call would do. With a `failure`, `intent` still names the paths whose content the failure may quote."""

    intent: Intent
    diff: Text = ()
    failure: Text = ()
    published: tuple[Passage, ...] = ()


class Tool(Struct, Generic[A], frozen=True):
    """Without `preview`, a call's intent is its path arguments, resolved.

    With `checks_intent`, `run` itself calls `require_approved`, so the executor need not preview the call again.
    """

    name: str
    arguments: type[A]
    effect: Effect
    run: Callable[[A, Workspace], Awaitable[Output]]
    preview: Callable[[A, Workspace], Awaitable[Preview]] | None = None
    hidden: bool = False
    traits: tuple[Trait, ...] = ()
    checks_intent: bool = False
    needs: tuple[Need, ...] = ()

    @property
    def spec(self) -> ToolSpec:
        return replace(
            describe(self.name, self.arguments, self.effect, self.traits), hidden=self.hidden, needs=self.needs
        )


def require_approved(intent: Intent, workspace: Workspace) -> None:
    if workspace.approved_intent not in (None, intent):
        raise ToolError("Nothing was done: the files changed after this call was checked. Look at them again.")


def lazy(module: str, function: str) -> Any:
    """Stands for a function in one of the executor's modules, which loads at the first call."""
    return lambda *given: getattr(import_module(f"{__package__}.{module}"), function)(*given)
