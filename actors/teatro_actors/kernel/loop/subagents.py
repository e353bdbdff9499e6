"""Subagents as the loop sees them: a call that is a task of its own, with no more rights than its parent."""

from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.loop.internal_calls import errand
from teatro_core.messages import events as e
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.messages.limits import Limits
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import describe, parse_arguments

EDITOR = "subagent_general"
MAX_TURNS = 100
EDITING_SCOPES = (
    "write_file",
    "edit_file",
    "apply_patch",
    "move_file",
    "delete_file",
    "edit_notebook",
    "scaffold_file",
)


class Research(Arguments, frozen=True):
    """A read-only helper with a fresh context finds something out. Several run side by side."""

    query: str


class Review(Research, frozen=True):
    """A read-only helper reviews code or a change for faults."""


class InvestigateTests(Research, frozen=True):
    """A read-only helper finds out why tests fail, from the code and the output that you give it."""


class General(Research, frozen=True):
    """A helper makes a change in a checkout of its own, which is then merged into the project."""


_KINDS: dict[str, tuple[type[Research], str]] = {
    "subagent_research": (Research, "Find the answer in the code. Report it with files and lines, and what is unsure."),
    "subagent_review": (Review, "Look for real faults. Report each with its file, line and how it fails."),
    "subagent_test_investigator": (InvestigateTests, "Trace the failure to its cause. Report it, and the likely fix."),
    EDITOR: (
        General,
        "Make the change here, in your own checkout. Do not commit. Report what you changed and checked.",
    ),
}
SUBAGENT_SPECS = {
    name: describe(name, kind, "execute" if name == EDITOR else "read", ("at_home", "top_level", "unmasked"))
    for name, (kind, _) in _KINDS.items()
}


class RunSubagent(Struct, frozen=True):
    call: ToolCall
    checkout: str = ""


def is_subagent(tool: str) -> bool:
    return tool in _KINDS


def query_of(call: ToolCall) -> str:
    return parse_arguments(call.arguments, Research).query


def prompt_for(call: ToolCall) -> str:
    return f"You are a subagent: another agent reads only your final answer. {_KINDS[call.name][1]}\n\n{query_of(call)}"


def task_id(parent: str, turn: int, call: ToolCall) -> str:
    """The same after a crash, so that a subagent is never started twice."""
    return f"{parent}.{turn}.{crc32(call.id.encode()):08x}"


def options_for(parent: str, options: TaskOptions, ceilings: dict[str, float | None], checkout: str) -> TaskOptions:
    shared = {name: ceilings[name] for name in ("budget_tokens", "budget_usd", "daily_tokens", "daily_usd")}
    limits = Limits(**{k: v if v is None or k.endswith("usd") else int(v) for k, v in shared.items()})  # type: ignore[arg-type]
    turns = min(options.max_turns, MAX_TURNS)
    options = replace(options, parent=parent, interactive=False, detached=True, limits=limits, max_turns=turns)
    if not checkout:
        return replace(options, mode="ask", dry_run=False)
    features = replace(options.features, checkpoints=False, auto_checks=False)
    return replace(
        options, project=checkout, folder=checkout, features=features, policy=replace(options.policy, base_paths=())
    )


def checkout_of(call: ToolCall, errands: dict[str, e.ToolResult]) -> str | None:
    """Where the subagent works: empty for the project itself, and None until its checkout is there."""
    if call.name != EDITOR:
        return ""
    opened = errands.get(f"checkout:{call.id}")
    return opened.content.strip() if opened and not opened.error else None


def unmerged(call: ToolCall, errands: dict[str, e.ToolResult]) -> list[e.JournaledEvent]:
    """Tells the user where the work is, if an editing subagent's call ends without a merge."""
    checkout, merged = checkout_of(call, errands), errands.get(f"merge:{call.id}")
    if not checkout or (merged and not merged.error):
        return []
    text = f"A subagent's work was not merged. What it changed is in {checkout}, for at least {KEPT_DAYS} days."
    return [e.SystemNotice(text=text)]


def advance(
    call: ToolCall, name: str, finished: e.SubagentFinished | None, errands: dict[str, e.ToolResult]
) -> list[e.JournaledEvent]:
    """The steps before and after the subagent's own task, which `name` identifies."""
    if checkout_of(call, errands) is None:
        failure = errands.get(f"checkout:{call.id}")
        if failure:
            return [e.ToolResult(call_id=call.id, tool_name=call.name, content=failure.content, error=True)]
        return [errand(f"checkout:{call.id}", "open_checkout", name=name.replace(".", "-"))]
    if finished is None:
        return []
    result = e.ToolResult(
        call_id=call.id, tool_name=call.name, content=finished.text, error=finished.error, blocked=finished.blocked
    )
    if call.name != EDITOR:
        return [result]
    if finished.error:
        content = f"{finished.text}\n\nNothing was merged. Its work is in {checkout_of(call, errands)}."
        return [*unmerged(call, errands), replace(result, content=content)]
    if merged := errands.get(f"merge:{call.id}"):
        content = f"{finished.text}\n\n{merged.content}"
        return [*unmerged(call, errands), replace(result, content=content, error=merged.error)]
    return [errand(f"merge:{call.id}", "merge_checkout", gated=True, name=name.replace(".", "-"))]
