"""The `git_*` tools, the hidden ones for clients, and the pair that gives a subagent a checkout of its own."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from teatro_actors.executor.tool import Tool, lazy
from teatro_core.messages.tools import Arguments, Need
from teatro_lib.git import queries
from teatro_lib.git.calls import ACTING, READING, CreatePullRequest, traits_of


class CheckoutName(Arguments, frozen=True):
    """A private checkout of the project, by name."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,99}$")]


_PREVIEWS = {
    "git_push": lazy("git.publishing", "preview_push"),
    "git_create_pr": lazy("git.publishing", "preview_pull_request"),
}
_QUERIES: dict[str, type[Arguments]] = {
    queries.REVIEW_DIFF_TOOL: queries.ReviewDiff,
    queries.PATCH_PROBLEMS_TOOL: queries.PatchProblems,
    queries.BRANCH_STATE_TOOL: queries.DescribeBranch,
}

_TOOLS: tuple[Tool[Any], ...] = (
    *(Tool(name, arguments, "read", lazy("git.reading", "read")) for name, arguments in READING.items()),
    *(Tool(name, kind, "execute", lazy("git.acting", "act"), _PREVIEWS.get(name)) for name, kind in ACTING.items()),
    *(Tool(name, kind, "read", lazy("git.queries", "answer"), hidden=True) for name, kind in _QUERIES.items()),
    Tool("open_checkout", CheckoutName, "read", lazy("git.checkout", "open_checkout"), hidden=True),
    Tool(
        "merge_checkout",
        CheckoutName,
        "write",
        lazy("git.merging", "merge_and_remove"),
        lazy("git.merging", "preview"),
        hidden=True,
        traits=("gated",),
        checks_intent=True,
    ),
)


def _needs_of(tool: Tool[Any]) -> tuple[Need, ...]:
    return ("repository", "gh") if tool.arguments is CreatePullRequest else ("repository",)


TOOLS = tuple(replace(tool, traits=(*tool.traits, *traits_of(tool.name)), needs=_needs_of(tool)) for tool in _TOOLS)
