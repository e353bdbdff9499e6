"""The life of a tool call inside the loop: inspection, the gate, hooks, approval, dispatch and its one result."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from teatro_actors.kernel.loop import hooks, hosting, progress, prompt, subagents
from teatro_actors.kernel.loop.handles import RecallHistory, is_recall_of_history
from teatro_actors.kernel.loop.state import PendingCall, State, Task
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_actors.kernel.loop.tools import OWN_TOOLS
from teatro_actors.kernel.loop.tools.message import is_result
from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages import events as e
from teatro_core.messages.model import ToolCall
from teatro_core.messages.requests import Answer, Decide
from teatro_core.messages.tools import CallResult, InspectCall, Inspection, Intent, RunCall, ToolSpec
from teatro_lib.policy.gate import Verdict, judge, words_to_inspect
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments

MAX_AT_ONCE = 16
OWN_CALL = "teatro"  # what allows a call that does not pass the gate
Events = list[e.JournaledEvent]
CallEffect = InspectCall | RunCall | RecallHistory | subagents.RunSubagent
_decode_object = msgspec.json.Decoder(dict[str, object]).decode


def advance(state: State, task: Task, catalogue: Catalogue) -> Events:
    """Move the first call that can move."""
    for slot in _eligible(task, catalogue):
        if slot.phase in ("checking", "asking", "approved"):
            events = _move(slot, state, task, catalogue)
        elif subagents.is_subagent(slot.call.name):
            name = subagents.task_id(task.id, task.turn, slot.call)
            events = subagents.advance(slot.call, name, slot.report, task.errands)
        elif slot.picture and slot.report:
            from teatro_actors.kernel.loop import vision

            events = [_result(slot, vision.result(slot.call, slot.picture, slot.report), error=False)]
        else:
            continue
        if events:
            return [*events, *_consequences(slot, events[-1], task)]
    return []


def pending_effects(state: State, task: Task, session: str, catalogue: Catalogue) -> Iterator[CallEffect]:
    staged = task.options.mode == "plan"
    for slot in _eligible(task, catalogue):
        call, started = slot.call, slot.started
        place = hosting.place_of(call, state, task, catalogue)
        folder = place.context.folder
        if started and (slot.phase == "describing" or subagents.is_subagent(call.name)):
            yield subagents.RunSubagent(call, subagents.checkout_of(call, task.errands) or "")
        elif started and is_recall_of_history(call):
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
                verbatim="verbatim" in started.traits or started.effect == "none",  # the gate never saw their secrets
                address=started.address,
                changes_nothing=started.changes_nothing,
                needs_checkpoint=started.address == "mcp" and started.effect != "read",
            )
            if slot.offer:
                from teatro_actors.kernel.loop import speculative_dispatch

                run = speculative_dispatch.request(run, slot.offer)
            yield run
        elif (
            slot.phase == "checking"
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
            )


def react(task: Task, stimulus: CallResult | Inspection | Decide | Answer) -> Events:
    """A repeated or late answer finds its slot gone or already answered, so the first one wins."""
    slot = task.slot(stimulus.call_id)
    if slot is None:
        return []
    is_open = slot.phase == "asking" and isinstance(slot.asked, e.DecisionRequired)
    match stimulus:
        case CallResult() as r if r.images and slot.has_trait("vision") and task.options.features.vision:
            picture = e.PictureTaken(call_id=r.call_id, text=r.text, images=r.images, verdict=r.verdict)
            return [picture] if slot.phase == "running" else []
        case CallResult() as r if slot.phase == "running":
            result = replace(
                _result(slot, r.text, r.error),
                diff=r.diff,
                images=r.images,
                folder=r.folder,
                exported=r.exported,
                exit_code=r.exit_code,
                verdict=r.verdict,
            )
            # A restart lost the worker's word that it began.
            unannounced = [slot.started] if slot.started and slot.is_on_offer else []
            notices = [e.SystemNotice(text=text) for text in r.notices]
            return [*unannounced, result, *notices, *_consequences(slot, result, task)]
        case Inspection(offer="begun") if slot.started and slot.is_on_offer:
            return [replace(slot.started, intent=stimulus.intent)]
        case Inspection(offer="returned") if slot.is_on_offer:
            return [e.CallReturned(call_id=slot.call.id)]
        case Decide(approved=True) if is_open and isinstance(slot.asked, e.DecisionRequired):
            return [
                e.DecisionMade(
                    call_id=slot.call.id, approved=True, granted=slot.asked.scopes if stimulus.always else ()
                )
            ]
        case Decide(text=reason) if is_open:
            advice = f"They said: {reason}" if reason else "Do not try it another way; ask what they want."
            denial: e.Denial = "declined_with_reason" if reason else "declined"
            result = _result(slot, f"The user declined this call. {advice}", denial=denial)
            return [e.DecisionMade(call_id=slot.call.id, approved=False), result]
        case Answer() if isinstance(slot.asked, e.AskUser) and slot.question:
            return [e.HostAnswered(call_id=slot.call.id, text=stimulus.text)]
        case Answer() if isinstance(slot.asked, e.AskUser):
            return [_result(slot, stimulus.text or "The user gave no answer.", error=False)]
    return []


def abandon(task: Task, status: e.Status) -> Events:
    """A result for each open call, so that the history stays whole."""
    ran = f"The task ended as {status} while this call ran. Its outcome is unknown: check before you repeat it."
    results = [
        _result(slot, ran if slot.started else f"The task ended as {status} before this call ran.")
        for slot in task.slots
    ]
    return [*results, *(notice for slot in task.slots for notice in subagents.unmerged(slot.call, task.errands))]


def summarise(spec: ToolSpec, call: ToolCall, intent: Intent | None = None, project: str = "") -> str:
    """What a call is about, whole: its command, paths or address, else its arguments."""
    if intent and intent.sites:
        return f"{' and '.join(intent.sites)} {call.arguments}"
    arguments = _decode_object(call.arguments)
    named = [arguments.get(name) for name in (*spec.commands, *spec.urls, *spec.paths)]
    if spec.effect == "read":
        named[:0] = arguments.get("pattern"), arguments.get("query")
    words = [str(word) for value in named if value for word in (value if isinstance(value, list) else [value])]
    written = [path.removeprefix(project + "/") if project else path for path in intent.writes] if intent else []
    if words or written or not arguments:
        return " ".join(words or written)
    (value, *others) = arguments.values()
    return value if isinstance(value, str) and not others and spec.effect != "write" else call.arguments


def _eligible(task: Task, catalogue: Catalogue) -> Iterator[PendingCall]:
    """Reads run together. Anything else waits for all before it, and holds back all after it.

    An answer comes last, since it stands only if the other calls succeed.
    """
    slots = sorted(task.slots, key=lambda slot: is_result(slot.call))
    for position, slot in enumerate(slots[:MAX_AT_ONCE]):
        spec = catalogue.specs.get(slot.call.name)
        is_read = spec is not None and spec.effect == "read" and not slot.errand
        if is_read or position == 0:
            yield slot
        if not is_read:
            return


def _consequences(slot: PendingCall, result: e.JournaledEvent, task: Task) -> Events:
    """What follows from a call's result."""
    if not isinstance(result, e.ToolResult):
        return []
    events: Events = []
    if slot.has_trait("applies_plan") and not result.error:
        events += prompt.change_mode("agent", task.options.yolo)
    if slot.errand:
        purpose = slot.errand.purpose
        if purpose.startswith("role:") and result.content.strip() and not result.error:
            return [e.ReminderQueued(text=f"A checklist for this phase:\n{result.content}")]
        if slot.call.name == task.options.direct and slot.started and slot.started.allowed_by != OWN_CALL:
            return events + hooks.hook_errand(task.options, "afterTool", slot.call, result.content)
        return hooks.aftermath(purpose, result) if purpose.startswith("hook:") else events
    if result.error:
        after = task.progress.after(slot.call, result, task.turn)
        if after != task.progress and after.repeats == progress.WARN_AT:
            events.append(e.ReminderQueued(text=progress.WARNING.format(count=after.repeats)))
    return events + (hooks.hook_errand(task.options, "afterTool", slot.call, result.content) if slot.started else [])


def _move(slot: PendingCall, state: State, task: Task, catalogue: Catalogue) -> Events:
    call, asked = slot.call, slot.asked
    spec = catalogue.specs.get(call.name) if slot.errand else catalogue.find(call.name, task.options)
    place = hosting.place_of(call, state, task, catalogue)
    if not _is_ready(call, task, catalogue, place):
        return []
    if spec is None:
        from teatro_lib.toolkit.names import own_name_hint

        tools = ", ".join(catalogue.usable(task.options)) or "none"
        missing = f"There is no tool named {call.name!r}. {own_name_hint(call.name)}".rstrip()
        return [_result(slot, f"{missing} The tools are: {tools}.")]
    if slot.phase == "approved" and isinstance(asked, e.DecisionRequired):
        if asked.mode != task.options.mode:
            return [_result(slot, f"Not run: the user changed the mode to {task.options.mode} while it waited.")]
        return [
            _start(slot, spec, task, place, Verdict("allow", "the user", unconfined=asked.unconfined), asked.intent)
        ]
    if slot.phase != "checking":
        return []
    try:
        _decode_object(call.arguments)
        if own := OWN_TOOLS.get(call.name):
            context = Context(call, task.options, catalogue.usable(task.options), state.plan, task.has_failed_call)
            events = own.run(parse_arguments(call.arguments, own.arguments), context)
            return [replace(x, errand=bool(slot.errand)) if isinstance(x, e.ToolResult) else x for x in events]
        if subagents.is_subagent(call.name):
            subagents.query_of(call)
    except BadArgumentsError as error:
        return [_result(slot, str(error))]
    except (msgspec.DecodeError, RecursionError) as error:
        return [_result(slot, f"The arguments are not a whole JSON object, so nothing ran: {error}.")]
    is_users_own = slot.errand and spec.hidden and task.options.direct
    if slot.errand and (is_users_own or not slot.errand.gated):
        return [_start(slot, spec, task, place, Verdict("allow", OWN_CALL), None)]
    return _pass_gate(slot, spec, task, place)


def _pass_gate(slot: PendingCall, spec: ToolSpec, task: Task, place: hosting.Place) -> Events:
    call, inspection, options, context = slot.call, slot.inspection, place.options, place.context
    is_ours = subagents.is_subagent(call.name) or is_recall_of_history(call)  # no placeholder is restored in these
    words = None if inspection or is_ours else words_to_inspect(spec, call, options, context)
    if words is not None:
        if not (task.stay.site and place.address == task.stay.site.worker):
            return []
        from teatro_actors.kernel.loop import speculative_dispatch

        if (inspection := speculative_dispatch.predicted(spec, call, words, place)) is None:
            return []
    intent, failure = (inspection.intent, inspection.failure) if inspection else (None, "")
    if failure and intent == Intent():
        return [_result(slot, failure)]
    verdict = judged = judge(spec, call, inspection, options, context)
    if verdict.action != "deny" and (hook := hooks.hook_errand(options, "beforeTool", call)):
        answer = task.errands.get(hooks.purpose_of("beforeTool", call))
        if answer is None:
            return hook
        decision, said = hooks.decision_of(answer)
        if decision == "deny":
            verdict = Verdict("deny", f"the user's hook says: {said.rstrip('.')}")
        elif decision in ("error", "ask"):
            reason = f"a hook {'failed' if decision == 'error' else 'wants it'}: {said.rstrip('.')}"
            if verdict.action == "ask":
                reason += f"; and {verdict.reason}"
            verdict = Verdict("ask", reason, remedy="approve it on a terminal", unconfined=verdict.unconfined)
        elif decision == "allow" and verdict.action == "ask":
            judged = judge(spec, call, inspection, options := replace(options, yolo=True), context)
            verdict = replace(judged, reason="a hook") if judged.action == "allow" else verdict
    if words is not None:  # only the real paths refuse a call, or make it ask
        if verdict.action != "allow":
            return []
        return [
            speculative_dispatch.offer(
                _start(slot, spec, task, place, verdict, intent), words, options, context, judged.reason
            )
        ]
    if verdict.action == "deny":
        return [_result(slot, f"Refused because {verdict.reason}. Do not try to get around this.", denial="refused")]
    if verdict.action == "allow":
        return [_result(slot, failure) if failure else _start(slot, spec, task, place, verdict, intent)]
    if options.interactive:
        summary = summarise(spec, call, intent, options.project)
        if "applies_plan" in spec.traits and (plan := _decode_object(call.arguments).get("plan")):
            summary = f"{summary if intent and intent.writes else ''}\n{plan}"  # the user approves its words too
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
            )
        ]
    told = (
        f"Not run: it needs approval because {verdict.reason}, and nobody is there to give it. Say so in your answer."
    )
    remedy = verdict.remedy.rstrip(".") or "approve it on a terminal"
    return [
        replace(
            _result(slot, told), blocked=f"{call.name} needed approval because {verdict.reason}. To allow it, {remedy}."
        )
    ]


def _start(
    slot: PendingCall, spec: ToolSpec, task: Task, place: hosting.Place, verdict: Verdict, intent: Intent | None
) -> e.ToolStarted:
    call = slot.call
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
        errand=bool(slot.errand),
        staged=task.options.mode == "plan",
        address=place.address,
        changes_nothing=verdict.changes_nothing,
        traits=spec.traits,
    )


def _is_ready(call: ToolCall, task: Task, catalogue: Catalogue, place: hosting.Place) -> bool:
    return place.is_ready and not catalogue.awaits(call, task.options)


def _result(slot: PendingCall, text: str, error: bool = True, denial: e.Denial | None = None) -> e.ToolResult:
    return e.ToolResult(
        call_id=slot.call.id,
        tool_name=slot.call.name,
        content=text,
        error=error,
        errand=bool(slot.errand),
        denial=denial,
    )
