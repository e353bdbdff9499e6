"""Subagents as the loop sees them: a call that is a task of its own, with no more rights than its parent."""

from collections.abc import Iterator, Mapping
from typing import Any
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.loop import limits
from teatro_actors.kernel.loop.internal_calls import internal_call
from teatro_actors.kernel.loop.state import PendingCall, State, Task
from teatro_actors.kernel.loop.stimuli import Begin, SubagentEnded, SubagentOpened
from teatro_core.messages import events as e
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.messages.limits import Limits
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Arguments, ToolSpec
from teatro_lib.toolkit.spec import describe, parse_arguments

MAX_TURNS = 100
MAX_REPORT_LENGTH = 20_000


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
    "subagent_general": (
        General,
        "Make the change here, in your own checkout. Do not commit. Report what you changed and checked.",
    ),
}
SUBAGENT_SPECS = {
    name: describe(
        name, kind, "execute" if kind is General else "read", ("at_home", "top_level", "unmasked", "subagent")
    )
    for name, (kind, _) in _KINDS.items()
}


class StartSubagent(Struct, frozen=True):
    """The kernel opens a session for `begin`, or finds the one that has that task already."""

    call: ToolCall
    title: str
    begin: Begin


class ReportToParent(Struct, frozen=True):
    """The kernel tells the task `parent` that its subagent has ended."""

    parent: str
    end: e.TaskTerminated


class CancelSubagents(Struct, frozen=True):
    """The kernel cancels the subagents that the task `parent` has left running."""

    parent: str


def query_of(call: ToolCall) -> str:
    return parse_arguments(call.arguments, Research).query


def start(pending: PendingCall, state: State, task: Task, specs: Mapping[str, ToolSpec]) -> StartSubagent:
    call, name, checkout = pending.call, _task_id(task, pending), _checkout_of(pending, task)
    options = _options_for(state, task, checkout)
    if pending.picture:
        from teatro_actors.kernel.loop import vision  # It loads the browser's tools.

        question = vision.question(call, pending.picture)
        begin = Begin(name, vision.options_for(options), question, images=pending.picture.images, system=vision.SYSTEM)
        return StartSubagent(call, question, begin)
    query, system = query_of(call), state.prefix.system if state.prefix else ""
    goal = f"You are a subagent: another agent reads only your final answer. {_KINDS[call.name][1]}\n\n{query}"
    granted = tuple(state.granted)
    if checkout:  # It edits its own copy freely, since the merge passes the gate.
        granted += tuple(tool for tool, spec in specs.items() if spec.effect == "write" and not spec.hidden)
    return StartSubagent(call, query, Begin(name, options, goal, system=system, granted=granted))


def effects_after_end(state: State) -> Iterator[CancelSubagents | ReportToParent]:
    if state.last_end and state.options:
        yield CancelSubagents(state.last_end.task)
        if state.options.parent:
            yield ReportToParent(state.options.parent, state.last_end)


def react(task: Task, news: SubagentOpened | SubagentEnded) -> list[e.JournaledEvent]:
    """Either may come again after a crash, and then changes nothing."""
    if isinstance(news, SubagentOpened):
        pending = task.open_call(news.call_id)
        return (
            [e.SubagentStarted(call_id=news.call_id, session=news.session)] if pending and not pending.subagent else []
        )
    end = news.end
    pending = next((pending for pending in task.open_calls if _task_id(task, pending) == end.task), None)
    if pending is None or pending.report:
        return []
    text = end.final[:MAX_REPORT_LENGTH] + ("\n[The report was cut.]" if len(end.final) > MAX_REPORT_LENGTH else "")
    if end.status != "done":
        text = f"{text}\n[The subagent ended as {end.status}: {end.error}]".lstrip()
    blocked = end.error if end.status == "blocked" and not task.options.interactive else ""
    failed = end.status not in ("done", "blocked")
    return [e.SubagentFinished(call_id=pending.call.id, text=text, error=failed, blocked=blocked, usage=end.usage)]


def advance(pending: PendingCall, task: Task) -> list[e.JournaledEvent]:
    """Opens the checkout of a subagent that edits, waits for the report, and merges."""
    call, report, checkout = pending.call, pending.report, _checkout_of(pending, task)
    name = _task_id(task, pending).replace(".", "-")
    if pending.started and pending.started.effect != "read" and not checkout:
        if failure := task.result_of("checkout", call.id):
            return [pending.result(failure.content)]
        return [internal_call("checkout", "open_checkout", call.id, name=name)]
    if report is None:
        return []
    result = replace(pending.result(report.text, report.error), blocked=report.blocked)
    if not checkout:
        return [result]
    if report.error:
        content = f"{report.text}\n\nNothing was merged. Its work is in {checkout}."
        return [*unmerged(pending, task), replace(result, content=content)]
    if merged := task.result_of("merge", call.id):
        content = f"{report.text}\n\n{merged.content}"
        return [*unmerged(pending, task), replace(result, content=content, error=merged.error)]
    return [internal_call("merge", "merge_checkout", call.id, gated=True, name=name)]


def unmerged(pending: PendingCall, task: Task) -> list[e.JournaledEvent]:
    """Tells the user where the work is, if an editing subagent's call ends without a merge."""
    checkout, merged = _checkout_of(pending, task), task.result_of("merge", pending.call.id)
    if not checkout or (merged and not merged.error):
        return []
    text = f"A subagent's work was not merged. What it changed is in {checkout}, for at least {KEPT_DAYS} days."
    return [e.SystemNotice(text=text)]


def _task_id(parent: Task, pending: PendingCall) -> str:
    """The id is the same after a crash, so that a subagent is never started twice."""
    return f"{parent.id}.{parent.turn}.{crc32(pending.call.id.encode()):08x}"


def _checkout_of(pending: PendingCall, task: Task) -> str:
    opened = task.result_of("checkout", pending.call.id)
    return opened.content.strip() if opened and not opened.error else ""


def _options_for(state: State, parent: Task, checkout: str) -> TaskOptions:
    ceilings, turns = limits.ceilings(state, parent), min(parent.options.max_turns, MAX_TURNS)
    shared: dict[str, Any] = {name: ceilings[name] for name in ("budget_usd", "daily_usd")}
    shared |= {name: int(top) if (top := ceilings[name]) else top for name in ("budget_tokens", "daily_tokens")}
    options = replace(
        parent.options, parent=parent.id, interactive=False, detached=True, limits=Limits(**shared), max_turns=turns
    )
    if not checkout:
        return replace(options, mode="ask", dry_run=False)
    features = replace(options.features, checkpoints=False, auto_checks=False)
    policy = replace(options.policy, base_paths=())
    return replace(options, project=checkout, folder=checkout, added_folders=(), features=features, policy=policy)
