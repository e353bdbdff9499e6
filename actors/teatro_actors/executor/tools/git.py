"""The `git_*` tools, the hidden ones for clients, and the pair that gives a subagent a checkout of its own."""

from importlib import import_module
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from teatro_actors.executor.files.changes import writing_tool
from teatro_actors.executor.tool import Tool
from teatro_core.messages.tools import Arguments
from teatro_lib.git import queries
from teatro_lib.git.calls import ACTING, READING, traits_of


class CheckoutName(Arguments, frozen=True):
    """A private checkout of the project, by name."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,99}$")]


def _later(module: str, function: str) -> Any:
    """Most tasks use none of these tools, so their code loads on the first call."""
    return lambda *given: getattr(import_module(f"teatro_actors.executor.git.{module}"), function)(*given)


_merge = writing_tool("merge_checkout", CheckoutName, _later("merging", "targets"), _later("merging", "plan"))
_merge_and_remove = _later("merging", "merge_and_remove")
_PREVIEWS = {
    "git_push": _later("publishing", "preview_push"),
    "git_create_pr": _later("publishing", "preview_pull_request"),
}
_QUERIES: dict[str, type[Arguments]] = {
    queries.REVIEW_DIFF_TOOL: queries.ReviewDiff,
    queries.PATCH_PROBLEMS_TOOL: queries.PatchProblems,
    queries.BRANCH_STATE_TOOL: queries.DescribeBranch,
}

_TOOLS: tuple[Tool[Any], ...] = (
    *(Tool(name, arguments, "read", _later("reading", "read")) for name, arguments in READING.items()),
    *(Tool(name, kind, "execute", _later("acting", "act"), _PREVIEWS.get(name)) for name, kind in ACTING.items()),
    *(Tool(name, kind, "read", _later("queries", "answer"), hidden=True) for name, kind in _QUERIES.items()),
    Tool("open_checkout", CheckoutName, "read", _later("checkout", "open_checkout"), hidden=True),
    replace(_merge, run=lambda args, workspace: _merge_and_remove(_merge, args, workspace), hidden=True),
)
TOOLS = tuple(replace(tool, traits=traits_of(tool.name)) for tool in _TOOLS)
