"""The tools that are served."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta

from teatro.sdk.connection import Operation
from teatro.sdk.operations import Operations
from teatro_core.messages.base import Record
from teatro_core.messages.tools import Arguments, Effect
from teatro_lib.browser.tools import ISOLATED_TOOLS, OWN_TOOLS, specs
from teatro_lib.policy.rules import is_disabled
from teatro_lib.toolkit.spec import describe

TASK_TOOL = "run_task"
GROUPS = {
    "file": ("*_file", "read_multiple_files", "list_directory", "apply_patch", "edit_notebook", "recall"),
    "search": ("grep", "glob", "find_*", "outline"),
    "git": ("git_*",),
    "browser": ("browser", "browser_*"),
    "qa": ("qa_*",),
    "task": (TASK_TOOL,),
}


class RunTask(Arguments, frozen=True):
    """Have Teatro's own agent carry out a whole task in the project, and get its answer."""

    goal: Annotated[str, Meta(description="What to do, with all that the agent needs to know.")]
    session: Annotated[int | None, Meta(description="To follow up, the session of an earlier answer.")] = None


class Served(Record, frozen=True):
    name: str
    group: str
    effect: Effect
    description: str
    input_schema: dict[str, Any]


def served_tools(operations: Operations, arguments: Mapping[str, Any]) -> Operation[list[Served]]:
    """A hidden tool passes no gate, so none may ever be among them. The user's own browser is opt-in."""
    resolved = operations.resolve("", arguments, "read_file")
    browser = ISOLATED_TOOLS | (OWN_TOOLS if resolved.settings.tools.browser.control else {})
    known = [*(yield from operations.tools()), *specs(browser), describe(TASK_TOOL, RunTask, "execute")]
    usable = [spec for spec in known if not (spec.hidden or is_disabled(spec.definition.name, resolved.options.policy))]
    return [
        Served(spec.definition.name, group, spec.effect, spec.definition.description, spec.definition.parameters)
        for group, patterns in GROUPS.items()
        for spec in usable
        if any(fnmatchcase(spec.definition.name, pattern) for pattern in patterns)
    ]
