"""The life of a tool call inside the loop: inspection, the gate, hooks, approval, dispatch and its one result."""

from collections.abc import Iterator
from typing import get_args

import msgspec
from msgspec.structs import replace

from teatro_actors.kernel.history.handles import names_history
from teatro_actors.kernel.loop import (
    connections,
    hooks,
    hosting,
    progress,
    prompt,
    reach,
    scheduling,
    speculative_dispatch,
    subagents,
)
from teatro_actors.kernel.loop.normalise import normalised
from teatro_actors.kernel.loop.shell_calls import PATCH_TOOL
from teatro_actors.kernel.loop.state import PendingCall, State, Task
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_actors.kernel.loop.tools import OWN_TOOLS
from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages import events as e
from teatro_core.messages.hooks import HookCase, HookEvent
from teatro_core.messages.hosts import CALLER
from teatro_core.messages.model import ToolCall
from teatro_core.messages.requests import Answer, Decide
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import CallResult, InspectCall, Inspection, Intent, RunCall, ToolSpec
from teatro_lib.policy.gate import Verdict, judge, words_to_inspect
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments

INTERNAL_CALL = "teatro"  # The audit trail says that this allowed a call which did not pass the gate.
Events = list[e.JournaledEvent]
_decode_object = msgspec.json.Decoder(dict[str, object]).decode


class RecallHistory(msgspec.Struct, frozen=True):
    """The kernel answers the call from the session's journal."""

    call: ToolCall


NOT_ANOTHER_WAY = "Do not try it another way; ask what they want."
NO_WAY_AROUND = "Do not try to get around this."

CallEffect = InspectCall | RunCall | RecallHistory | subagents.StartSubagent


def advance(state: State, task: Task, catalogue: Catalogue) -> Events:
    """Move the first call that can move."""
    for pending in scheduling.eligible(state, task, catalogue):
        if pending.phase in ("checking", "asking", "approved"):
            events = _move(pending, state, task, catalogue)
        elif pending.has_trait("subagent"):
            events = subagents.advance(pending, task)
        elif pending.picture and pending.report:
            from teatro_actors.kernel.loop import vision

            events = [pending.result(vision.result(pending.picture, pending.report), error=False)]
        else:
            continue
        if events:
            return [*events, *_consequences(pending, events[-1], task, catalogue)]
    return []


def pending_effects(state: State, task: Task, session: str, catalogue: Catalogue) -> Iterator[CallEffect]:
    staged = task.options.mode == "plan"
    for pending in scheduling.eligible(state, task, catalogue):
        call, started = pending.call, pending.started
        place = hosting.place_of(call, state, task, catalogue)
        folder = place.context.folder
        if pending.phase == "describing" or pending.has_trait("subagent"):
            yield subagents.start(subagents.delegation(pending, task), state, task, catalogue.specs)
        elif pending.has_trait("recalls") and names_history(call):
            yield RecallHistory(call)
        elif started:
            run = RunCall(
                session=session,
                task=task.id,
                turn=task.turn,
                call=call,
                folder=folder,
                host=started.host,
                intent=started.intent,
                unconfined=started.unconfined,
                staged=started.staged,
                verbatim="verbatim" in started.traits or started.effect == "none",  # The gate never saw their secrets.
                address=started.address,
                changes_nothing=started.changes_nothing,
                known_instructions=None if pending.internal else state.history.instructions,
                needs_checkpoint=started.address.startswith(("mcp", CALLER)) and started.effect != "read",
                approvals=task.options.approvals,
                yolo=task.options.yolo,
            )
            yield speculative_dispatch.request(run, pending.offer) if pending.offer else run
        elif (
            pending.phase == "checking"
            and _is_ready(call, task, catalogue, place)
            and (spec := catalogue.specs.get(call.name))
        ):
            words = words_to_inspect(spec, call, place.options, place.context) or ()
            yield InspectCall(
                session=session,
                task=task.id,
                turn=task.turn,
                call=call,
                folder=folder,
                words=words,
                staged=staged,
                address=place.address,
                approvals=task.options.approvals,
                yolo=task.options.yolo,
            )


def react(task: Task, stimulus: CallResult | Inspection | Decide | Answer, catalogue: Catalogue) -> Events:
    """A repeated or late answer finds its call gone or already answered, so the first one wins."""
    pending = task.open_call(stimulus.call_id)
    if pending is None or (isinstance(stimulus, Decide | Answer) and connections.is_late(stimulus, pending)):
        return []
    is_open = pending.phase == "asking" and isinstance(pending.asked, e.DecisionRequired)
    match stimulus:
        case CallResult() as r if r.images and pending.has_trait("vision") and task.options.features.vision:
            picture = e.PictureTaken(call_id=r.call_id, text=r.text, images=r.images, verdict=r.verdict)
            return [picture] if pending.phase == "running" else []
        case CallResult() as r if pending.phase == "running":
            result = replace(
                pending.result(r.text, r.error),
                diff=r.diff,
                images=r.images,
                folder=r.folder,
                exported=r.exported,
                instructions=r.instructions,
                exit_code=r.exit_code,
                blocked=r.blocked,
                verdict=r.verdict,
            )
            # A restart lost the worker's word that it began.
            unannounced = [pending.started] if pending.started and pending.is_on_offer else []
            notices: Events = [e.SystemNotice(text=text) for text in r.notices]
            if r.no_checkpoint:
                notices.append(e.OptionsChanged(mode=task.options.mode, yolo=task.options.yolo, approvals="ask"))
            return [*unannounced, result, *notices, *_consequences(pending, result, task, catalogue)]
        case Inspection(offer="begun") if pending.started and pending.is_on_offer:
            return [replace(pending.started, intent=stimulus.intent)]
        case Inspection(offer="returned") if pending.is_on_offer:
            return [e.CallReturned(call_id=pending.call.id)]
        case Decide() if pending.phase == "running" and isinstance(pending.asked, e.DecisionRequired):
            if stimulus.approved:
                return connections.decided(approval(pending.asked, stimulus, task.options))
            return connections.decided(e.DecisionMade(call_id=pending.call.id, approved=False), stimulus.text)
        case Decide(approved=True) if is_open and isinstance(pending.asked, e.DecisionRequired):
            return [approval(pending.asked, stimulus, task.options)]
        case Decide(text=reason) if is_open:
            advice = f" They said: {reason}" if reason else _for_model(NOT_ANOTHER_WAY, task)
            denial: e.Denial = "declined_with_reason" if reason else "declined"
            result = pending.result(f"The user declined this call.{advice}", denial=denial)
            return [e.DecisionMade(call_id=pending.call.id, approved=False), result]
        case Answer() if isinstance(pending.asked, e.AskUser) and pending.question:
            return [e.HostAnswered(call_id=pending.call.id, text=stimulus.text)]
        case Answer() if isinstance(pending.asked, e.AskUser):
            return [pending.result(stimulus.text or "The user gave no answer.", error=False)]
    return []


def approval(asked: e.DecisionRequired, answer: Decide, options: TaskOptions) -> e.DecisionMade:
    """A run that is kept in memory stores nothing, so there an approval lasts for the session at most."""
    if answer.save and not options.memory:
        return e.DecisionMade(call_id=asked.call_id, approved=True, saved=asked.scopes)
    granted = asked.scopes if answer.always or answer.save else ()
    return e.DecisionMade(call_id=asked.call_id, approved=True, granted=granted)


def abandon(task: Task, status: e.Status) -> Events:
    """Gives each open call a result, so that the history stays whole."""
    ran = f"The task ended as {status} while this call ran. Its outcome is unknown: check before you repeat it."
    unrun = f"The task ended as {status} before this call ran."
    results = [replace(each.result(ran if each.started else unrun), is_abandoned=True) for each in task.open_calls]
    delegated = (subagents.delegation(pending, task) for pending in task.open_calls)
    return [*results, *(notice for work in delegated for notice in subagents.unmerged(work, task))]


def summarise(spec: ToolSpec, call: ToolCall, intent: Intent | None = None, project: str = "") -> str:
    """Says what a call is about: its command, paths or address, or else its arguments."""
    if intent and intent.sites:
        return f"{' and '.join(intent.sites)} {call.arguments}"
    arguments = _decode_object(call.arguments)
    if "shell" in spec.traits and arguments.get("job") and not any(map(arguments.get, spec.commands)):
        return f"job {arguments['job']}: {arguments.get('action') or 'output'}"
    named = [arguments.get(name) for name in (*spec.commands, *spec.urls, *spec.paths)]
    if spec.effect == "read" or "subagent" in spec.traits:
        named[:0] = arguments.get("pattern"), arguments.get("query")
    words = [str(word) for value in named if value for word in (value if isinstance(value, list) else [value])]
    written = [path.removeprefix(project + "/") if project else path for path in intent.writes] if intent else []
    if words or written or not arguments:
        return " ".join(words or written)
    (value, *others) = arguments.values()
    return value if isinstance(value, str) and not others and spec.effect != "write" else call.arguments


def _for_model(advice: str, task: Task) -> str:
    """A person reads the result of a direct task, and needs no advice that is meant for a model."""
    return "" if task.options.direct else f" {advice}"


def _consequences(pending: PendingCall, result: e.JournaledEvent, task: Task, catalogue: Catalogue) -> Events:
    """Returns the events that follow from a call's result, such as its hooks."""
    if not isinstance(result, e.ToolResult):
        return []
    events: Events = []
    if pending.has_trait("applies_plan") and not result.error:
        events += prompt.change_mode("agent", task.options.yolo)
    kind = pending.internal and pending.internal.kind
    if kind == "role" and result.content.strip() and not result.error:
        return [e.ReminderQueued(text=f"A checklist for this phase:\n{result.content}")]
    if kind and kind in get_args(HookEvent):
        return hooks.messages_after(kind, result)
    spec = catalogue.specs.get(pending.call.name)
    if kind and (kind != "direct" or (spec and spec.hidden)):
        return events  # The user's hooks follow only the calls that a model could make.
    if result.error and not kind:
        after = task.progress.after(pending.call, result, task.turn)
        if after != task.progress and after.repeats == progress.WARN_AT:
            events.append(e.ReminderQueued(text=progress.WARNING.format(count=after.repeats)))
    if not pending.started:
        return events
    case: HookCase = "failed" if result.error or result.exit_code else "succeeded"
    return events + hooks.hook_call(task.options, "afterTool", pending.call, result.content, case)


def _move(pending: PendingCall, state: State, task: Task, catalogue: Catalogue) -> Events:
    call, asked = pending.call, pending.asked
    # A lean task has only the shell, through which a patch may still come.
    options = replace(task.options, lean=False) if pending.is_normalised else task.options
    spec = catalogue.specs.get(call.name) if pending.internal else catalogue.find(call.name, options)
    place = hosting.place_of(call, state, task, catalogue)
    if not _is_ready(call, task, catalogue, place):
        return []
    if pending.phase == "checking" and not (pending.internal or pending.is_normalised or pending.inspection):
        try:
            if (own_form := normalised(call, catalogue, place)) != call:
                return [e.CallNormalised(call=own_form)]
        except BadArgumentsError as error:  # It was meant as an edit, so the commands after it must not run.
            return [replace(pending.result(str(error)), tool_name=PATCH_TOOL)]
    if spec is None:
        from teatro_lib.tool_names import own_name_hint

        tools = ", ".join(catalogue.usable(task.options)) or "none"
        missing = f"There is no tool named {call.name!r}. {own_name_hint(call.name)}".rstrip()
        return [pending.result(f"{missing} The tools are: {tools}.")]
    if pending.phase == "approved" and isinstance(asked, e.DecisionRequired):
        if asked.mode != task.options.mode:
            return [pending.result(f"Not run: the user changed the mode to {task.options.mode} while it waited.")]
        verdict = Verdict(action="allow", reason="the user", unconfined=asked.unconfined)
        return [_start(pending, spec, task, place, verdict, asked.intent)]
    if pending.phase != "checking":
        return []
    if not pending.internal and (reason := scheduling.reason_to_skip(spec, state, catalogue)):
        return [replace(pending.result(reason), skipped=True)]
    try:
        _decode_object(call.arguments)
        if own := OWN_TOOLS.get(call.name):
            context = Context(call, task.options, catalogue.usable(task.options), state.plan, task.has_failed_call)
            events = own.run(parse_arguments(call.arguments, own.arguments), context)
            return [replace(x, errand=bool(pending.internal)) if isinstance(x, e.ToolResult) else x for x in events]
        if "subagent" in spec.traits:
            subagents.arguments_of(call)
    except BadArgumentsError as error:
        return [pending.result(str(error))]
    except (msgspec.DecodeError, RecursionError) as error:
        return [pending.result(f"The arguments are not a whole JSON object, so nothing ran: {error}.")]
    is_users_own = pending.internal and spec.hidden and task.options.direct
    if pending.internal and (is_users_own or not pending.internal.gated):
        return [_start(pending, spec, task, place, Verdict(action="allow", reason=INTERNAL_CALL), None)]
    return _pass_gate(pending, spec, task, place)


def _pass_gate(pending: PendingCall, spec: ToolSpec, task: Task, place: hosting.Place) -> Events:
    call, inspection, options, context = pending.call, pending.inspection, place.options, place.context
    # The kernel answers these itself, so no placeholder is restored in them.
    is_ours = "subagent" in spec.traits or ("recalls" in spec.traits and names_history(call))
    words = None if inspection or is_ours else words_to_inspect(spec, call, options, context)
    if words is not None:
        if not (task.worker.site and place.address == task.worker.site.worker):
            return []
        if (inspection := speculative_dispatch.predicted(spec, call, words, place)) is None:
            return []
    intent, failure = (inspection.intent, inspection.failure) if inspection else (None, "")
    if failure and intent == Intent():
        return [pending.result(failure)]
    verdict = judged = judge(spec, call, inspection, options, context)
    case: HookCase = "asks" if verdict.action == "ask" else ""
    if verdict.action != "deny" and (hook := hooks.hook_call(options, "beforeTool", call, case=case)):
        answer = task.result_of("beforeTool", call.id)
        if answer is None:
            return hook
        decision, said = hooks.decision_of(answer)
        if decision == "deny":
            return [_refusal(pending, task, f"A hook refused this: {said}")] if words is None else []
        if decision in ("error", "ask"):
            reason = f"a hook {'failed' if decision == 'error' else 'wants it'}: {said.rstrip('.')}"
            if verdict.action == "ask":
                reason += f"; and {verdict.reason}"
            verdict = Verdict("ask", reason, remedy="approve it on a terminal", unconfined=verdict.unconfined)
        elif decision == "allow" and verdict.action == "ask":
            judged = judge(spec, call, inspection, options := replace(options, yolo=True), context)
            verdict = replace(judged, reason="a hook") if judged.action == "allow" else verdict
    verdict = reach.limited(verdict, spec, call, inspection, place)
    if words is not None:  # Only the real paths refuse a call, or make it ask.
        if verdict.action != "allow":
            return []
        started = _start(pending, spec, task, place, verdict, intent)
        return [speculative_dispatch.offer(started, words, options, context, judged.reason)]
    if verdict.action == "deny":
        return [_refusal(pending, task, f"Refused because {verdict.reason}.")]
    if verdict.action == "allow":
        return [pending.result(failure) if failure else _start(pending, spec, task, place, verdict, intent)]
    if options.interactive:
        summary = summarise(spec, call, intent, options.project)
        if "applies_plan" in spec.traits and (plan := _decode_object(call.arguments).get("plan")):
            summary = f"{summary if intent and intent.writes else ''}\n{plan}"  # The user approves its words too.
        return [
            e.DecisionRequired(
                call_id=call.id,
                tool_name=call.name,
                summary=summary,
                reason=verdict.reason,
                diff=inspection.diff if inspection else "",
                scopes=verdict.scopes,
                intent=intent,
                unconfined=verdict.unconfined,
                mode=options.mode,
                traits=spec.traits,
                needs_owner=reach.needs_owner(verdict, spec, call, inspection, place),
            )
        ]
    needs = f"approval because {verdict.reason}"
    result = pending.result(f"Not run: it needs {needs}, and nobody is there to give it. Say so in your answer.")
    remedy = verdict.remedy.rstrip(".") or "approve it on a terminal"
    return [replace(result, blocked=f"{call.name} needed {needs}. To allow it, {remedy}.")]


def _refusal(pending: PendingCall, task: Task, text: str) -> e.ToolResult:
    return pending.result(text + _for_model(NO_WAY_AROUND, task), denial="refused")


def _start(
    pending: PendingCall, spec: ToolSpec, task: Task, place: hosting.Place, verdict: Verdict, intent: Intent | None
) -> e.ToolStarted:
    call = pending.call
    summary = "" if spec.hidden else summarise(spec, call, intent, task.options.project)
    return e.ToolStarted(
        call_id=call.id,
        tool_name=call.name,
        summary=summary,
        host=place.host,
        allowed_by=verdict.reason,
        intent=intent,
        unconfined=verdict.unconfined,
        effect=spec.effect,
        errand=bool(pending.internal),
        staged=task.options.mode == "plan",
        address=place.address,
        changes_nothing=verdict.changes_nothing,
        traits=spec.traits,
    )


def _is_ready(call: ToolCall, task: Task, catalogue: Catalogue, place: hosting.Place) -> bool:
    return place.is_ready and not catalogue.awaits(call, task.options)
