"""The agent loop, as pure functions. `step` says what happens; `pending_effects` says what must be asked of others."""

from msgspec import Struct
from msgspec.json import decode as decode_json
from msgspec.structs import replace

from teatro_actors.kernel.loop import (
    background,
    calls,
    checks,
    compaction,
    finishing,
    hooks,
    hosting,
    limits,
    opening_calls,
    output_limit,
    output_schema,
    prompt,
    recap,
    replies,
    subagents,
)
from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.state import WORKER_NOTE, State, Task, with_call
from teatro_actors.kernel.loop.stimuli import Begin, Resume, Stop, SubagentEnded, SubagentOpened
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.hosts import HostAnswer, Sync, Synced
from teatro_core.messages.model import ModelCalled, ModelFailed, ModelNotice, ModelReplied, ModelSpent, Prefix, ToolCall
from teatro_core.messages.tasks import NOTHING_TO_COMPACT, CompactRequest
from teatro_core.messages.tools import CallResult, Inspection

MAX_OVERFLOWS = 3
MAX_ROUNDS = 10_000
EMPTY_REPLY = "Your reply was empty. Go on with the task, or give your final answer."
LEFT_OUT = "What was sent since the last reply is left out of later requests."


class World(Struct, frozen=True):
    """A step knows nothing else besides the session's own state."""

    catalogue: Catalogue
    now: float
    date: str = ""  # It is today's, in the user's time zone.
    platform: str = ""
    external: limits.ExternalUsage = limits.ExternalUsage()
    folder_lost: str = ""  # It says why the task's folder can no longer be worked in.


class NextReply(Struct, frozen=True):
    """The model is to be asked. The session fills in the history."""

    request: str


FromKernel = Begin | Stop | Resume | SubagentOpened | SubagentEnded
FromModel = ModelCalled | ModelReplied | ModelFailed | ModelNotice | ModelSpent
FromUser = (r.Decide | r.Answer | r.Steer | r.WithdrawSteer | r.HandOver | r.Leave | r.Detach) | (
    r.Adjust | r.SetGoal | r.Choose | r.Compact
)
Stimulus = FromKernel | FromModel | FromUser | r.CloseWorktree | hosting.FromHost | Inspection | CallResult
Effect = NextReply | calls.CallEffect | HostAnswer | Sync | subagents.CancelSubagents | subagents.ReportToParent
Events = list[e.JournaledEvent]


def step(state: State, stimulus: Stimulus, world: World) -> tuple[State, Events]:
    """React to the stimulus, then advance until the task must wait. The events are to be journaled as one."""
    if isinstance(stimulus, Inspection) and state.task:
        state = replace(state, task=with_call(state.task, stimulus.call_id, inspection=stimulus))
    recorded: Events = []
    events = _react(state, stimulus, world)

    def record(event: e.JournaledEvent) -> State:
        recorded.append(replace(event, seq=state.seq + 1, ts=world.now))
        return fold(state, recorded[-1])

    for _ in range(MAX_ROUNDS):
        for event in events:
            if isinstance(event, e.ErrandBegun):  # The same call can be made again, but its id must be new.
                event = replace(event, call=replace(event.call, id=f"errand-{state.seq + 1}"))
            elif isinstance(event, e.TaskTerminated):
                event = hosting.at_end(state.task, event, not isinstance(stimulus, Stop) or stimulus.may_wait)
            if isinstance(event, e.TaskTerminated) and state.task:
                for unread in state.task.queued:
                    state = record(recap.unread_notice(unread.text))
                for notice in background.abandon(state.task) if state.task else ():
                    state = record(notice)
            state = record(event)
        events = _advance(state, state.task, world) if state.task else []
        if not events:
            return state, recorded
    # One kernel serves every session, so a task that goes round in circles must fail alone.
    raise RuntimeError(f"A step makes no progress at {type(events[0]).__name__}.")


def pending_effects(state: State, session: str, catalogue: Catalogue) -> list[Effect]:
    """Lists all that the state needs from others. Each may be asked for again, to no further effect."""
    task = state.task
    if task is None:
        return [*subagents.effects_after_end(state)]
    # An exchange of files comes first, so that a worker looks at its files between two calls.
    effects: list[Effect] = [*hosting.exchanges(state, task, session)]
    effects += background.pending_effects(state, task, catalogue.specs)
    if request := request_id(state):
        effects.append(NextReply(request))
    return [*effects, *calls.pending_effects(state, task, session, catalogue), *hosting.answers(task)]


def request_id(state: State) -> str:
    """Names the model request that is due, so that a late answer to an earlier one is told apart."""
    task = state.task
    if task and task.open_reply:
        return task.open_reply.request
    is_due = task and task.phase not in ("calling", "paused", "waiting") and not hosting.waits_for_worker(task)
    return f"{task.id}:{state.last_input_seq}" if task and is_due else ""


def _react(state: State, stimulus: Stimulus, world: World) -> Events:
    task = state.task
    match stimulus:
        case Begin():
            return _begin(state, stimulus, world)
        case r.Compact():
            return compaction.compact_now(state)
        case r.Choose():
            return [stimulus.choice]
        case r.CloseWorktree():
            return [e.WorktreeClosed(state=stimulus.state)]
        case r.SetGoal(text=goal):
            return [e.GoalSet(text=goal), *([e.ReminderQueued(text=prompt.goal_reminder(goal))] if task else [])]
    if task is None:
        return []
    match stimulus:
        case ModelCalled() | ModelReplied() | ModelFailed() if stimulus.request != request_id(state):
            return replies.count_abandoned(state, task, stimulus)
        case ModelReplied() if task.summarising:
            return compaction.after_summary(state, stimulus)
        case ModelFailed() if task.summarising:
            return compaction.after_summary(state, None)
        case ModelCalled():
            return [] if task.summarising else replies.called(task, stimulus)
        case ModelReplied():
            return replies.replied(state, task, stimulus, world.external)
        case r.Answer() if task.pause and task.pause.call_id == stimulus.call_id:
            going_on = limits.go_on(state, task, task.pause, stimulus.text, world.external)
            return going_on or [ended(task, "stopped", world.now, task.pause.text)]
        case CallResult() | Inspection() | r.Decide() | r.Answer():
            return calls.react(task, stimulus, world.catalogue)
        case SubagentOpened() | SubagentEnded():
            return subagents.react(task, stimulus)
        case ModelSpent():
            return [e.UsageAdded(model=stimulus.model, usage=stimulus.usage)]
        case Synced() if stimulus.failure:
            return _react(state, Stop("failed", stimulus.failure), world)
        case _ if isinstance(stimulus, hosting.FromHost):
            return hosting.react(state, task, stimulus, world.catalogue)
        case ModelNotice():
            return [e.SystemNotice(text=stimulus.text)]
        case ModelFailed() if task.open_reply:  # No other model or shorter history can take over half a reply.
            return _react(state, Stop("failed", stimulus.text), world)
        case ModelFailed():
            return _after_failure(state, task, stimulus, world.now)
        case r.Steer(text=text, images=images, attached=attached, attached_files=files):
            queued = e.InputQueued(text=text, id=stimulus.id, images=images, attached=attached, attached_files=files)
            return [queued, *replies.cut_off(task), *(e.SystemNotice(text=notice) for notice in stimulus.notices)]
        case r.HandOver():
            return [e.InputQueued(text=stimulus.text), *replies.cut_off(task)]
        case r.Adjust(mode=mode, yolo=yolo):
            changed = prompt.change_mode(mode or task.options.mode, task.options.yolo if yolo is None else yolo)
            if stimulus.approvals:
                level = hosting.placed(replace(task.options, approvals=stimulus.approvals), state).approvals
                changed[0] = replace(changed[0], approvals=level)
            return changed if mode not in (None, task.options.mode) else changed[:1]
        case r.WithdrawSteer() if stimulus.id and any(each.id == stimulus.id for each in task.queued):
            return [e.InputWithdrawn(ids=(stimulus.id,))]
        case r.Leave(detach=True) | r.Detach() if not task.options.detached:
            return [e.TaskDetached()]
        case Stop():
            unwritten = [e.SummaryWritten(text="")] if task.summarising else []
            end = replace(ended(task, stimulus.status, world.now, stimulus.reason), is_cut_off=stimulus.is_cut_off)
            ids = tuple(each.id for each in task.queued if each.id and each.id in stimulus.withdraws)
            withdrawn = [e.InputWithdrawn(ids=ids)] if ids else []
            return [*withdrawn, *unwritten, *replies.cut_off(task), *calls.abandon(task, stimulus.status), end]
    return []


def _advance(state: State, task: Task, world: World) -> Events:
    match task.phase:
        case "ending":
            return hosting.release(task)
        case _ if world.folder_lost:
            return _react(state, Stop("failed", world.folder_lost), world)
        case _ if reason := hooks.reason_to_stop(task):
            return _react(state, Stop("stopped", reason), world)
        case "calling":
            return hooks.on_question(task) or calls.advance(state, task, world.catalogue)
        case "paused" | "summarising":
            return []
        case _ if task.options.routine == "compact":
            return _compact(state, task, world)
        case _ if task.options.routine == "checks":
            return checks.advance(task) or [replace(_concluded(task, world.now), checks=checks.results(task))]
        case _ if result := task.result_of("direct"):
            status: e.Status = "blocked" if result.blocked else "failed" if result.error else "done"
            reason = result.blocked or (result.content if result.error else "")
            return [ended(replace(task, final="" if result.error else result.content), status, world.now, reason)]
        case "waiting" if not task.queued:
            return background.deliver(task) or background.wait(task)
        case "answered" | "waiting":
            return _after_answer(state, task, world.now)
        case "thinking":
            return _before_request(state, task, world)


def _compact(state: State, task: Task, world: World) -> Events:
    end = ended(task, "done", world.now)
    if state.last_input_seq > state.history.task_seq:
        return [end]
    may_spend = limits.reached(state, task, world.external) is None
    if events := compaction.summarise_now(state, task, may_spend):
        return hooks.before_compaction(task, "manual") or events
    return [e.SystemNotice(text=NOTHING_TO_COMPACT), end]


def _after_answer(state: State, task: Task, now: float) -> Events:
    if task.queued:
        return [task.queued[0].as_message()]
    if task.cut_short:
        return output_limit.ask_again(task) or [ended(task, "stopped", now, output_limit.reason_to_stop(state, task))]
    if events := finishing.advance(task):
        return events
    end = _concluded(task, now)
    return [replace(end, checks=checks.results(task), structured_json=output_schema.fitting_json(task))]


def _before_request(state: State, task: Task, world: World) -> Events:
    """Returns no event once the model may be asked."""
    now = world.now
    if result := task.result_of("taskStart"):
        decision, words = hooks.decision_of(result)
        if decision in ("deny", "error"):
            return [e.InputRefused(), ended(task, "failed", now, f"A taskStart hook stopped the task: {words}")]
    if task.opening_calls:
        return opening_calls.advance(task)
    if task.queued:
        return [task.queued[0].as_message()]
    if reports := background.deliver(task):
        return reports
    if task.empty_replies > task.options.empty_retries:
        sent = "an empty reply" if task.empty_replies == 1 else f"{task.empty_replies} empty replies"
        return [ended(task, "failed", now, f"The model sent {sent}. Try another model.")]
    if task.reminders or state.last_reply_seq > state.last_input_seq:
        kind: e.ReminderKind = "worker_replaced" if state.host_notes.get(WORKER_NOTE) in task.reminders else "general"
        return [e.SystemReminder(text="\n".join(task.reminders) or EMPTY_REPLY, kind=kind)]
    if limit := limits.reached(state, task, world.external):
        if limits.pauses(task, limit):
            return [limits.question(state, limit)]
        return [ended(task, "stopped", now, f"{limit.text} {limit.remedy(task)}")]
    if hosting.waits_for_worker(task):
        return []
    if shrinking := compaction.due(state, now):
        hook = [] if isinstance(shrinking, e.HistoryMasked) else hooks.before_compaction(task, "auto")
        return hook or [shrinking]
    return _refused(state, task, task.overflow, now) if task.overflow else []


def _begin(state: State, begin: Begin, world: World) -> Events:
    options = begin.options
    started = e.TaskStarted(task=begin.task, options=options, fresh=begin.fresh, granted=begin.granted)
    events: Events = [replace(started, opening_calls=begin.opening_calls)]
    if options.routine == "compact":
        return [replace(started, focus=decode_json(begin.goal, type=CompactRequest).focus)]
    if options.routine == "checks":
        return events
    if options.direct:
        call = ToolCall(id="", name=options.direct, arguments=begin.goal)
        return [*events, e.ErrandBegun(purpose="direct", kind="direct", call=call, gated=True)]
    world.catalogue.check_pins(options)
    events += [e.SystemNotice(text=text) for text in begin.notices]
    prefix = Prefix(
        system=begin.system or prompt.system_prompt(options, begin.instructions), tools=world.catalogue.offered(options)
    )
    if (options.models[0], prefix) != (state.model, state.prefix):
        events.append(e.EpochStarted(model=options.models[0], prefix=prefix))
    context = prompt.context_for(options, world.date, world.platform, state.goal)
    events += [unread.as_message() for unread in state.unread]
    if told := "\n".join(filter(None, (state.recap, *begin.restored))):
        events.append(e.RecapGiven(text=told))
    known = state.history.overview()
    message = e.UserMessage(
        text=begin.goal,
        images=begin.images,
        context="" if context == state.context else context,
        attached=begin.attached,
        attached_files=begin.attached_files,
        is_wake_up=options.is_wake_up and not options.parent,
        instructions=begin.for_quoted,
        overview={key: text for key, text in begin.overview.items() if known.get(key) != text},
    )
    return [
        *events,
        message,
        *output_schema.announce(options),
        *hooks.at_start(state, options, begin.goal, begin.fresh),
    ]


def _after_failure(state: State, task: Task, failure: ModelFailed, now: float) -> Events:
    if failure.kind == "overflow" and task.overflows < MAX_OVERFLOWS:
        return [e.ContextOverflowed(text=failure.text)]
    models = task.options.models
    fallbacks = models[models.index(state.model) + 1 :] if state.model in models else ()
    if fallbacks and state.prefix and (failure.kind in ("outage", "quota") or failure.declined):
        notice = f"{failure.text} Switching to {fallbacks[0].provider}/{fallbacks[0].name}."
        return [e.SystemNotice(text=notice), e.EpochStarted(model=fallbacks[0], prefix=state.prefix)]
    if failure.kind in ("rejected", "overflow"):
        return _refused(state, task, failure.text, now)
    return [replace(ended(task, "failed", now, failure.text), misconfigured=failure.kind == "configuration")]


def _refused(state: State, task: Task, reason: str, now: float) -> Events:
    """After a second refusal in a row, the cause may be what an earlier task left unanswered."""
    refusal = e.InputRefused(earlier=state.refused_seq > state.last_reply_seq)
    return [refusal, ended(task, "failed", now, f"{reason} {LEFT_OUT}")]


def _concluded(task: Task, now: float) -> e.TaskTerminated:
    unmet = finishing.unmet(task)
    task = replace(task, final=finishing.final_text(task))
    if reasons := dict.fromkeys((*task.blocked, *task.blocked_commands.values())):
        return ended(task, "blocked", now, "\n".join(reasons))
    return ended(task, "failed" if unmet else "done", now, unmet)


def ended(task: Task, status: e.Status, now: float, error: str = "") -> e.TaskTerminated:
    final = task.final if task.final is not None else task.last_text if status == "stopped" else ""
    elapsed_ms = max(0, round(1000 * (now - task.began)))
    return e.TaskTerminated(
        task=task.id,
        status=status,
        final=final,
        error=error,
        usage=task.usage,
        iteration_count=task.reply_count + bool(task.open_reply),
        tool_call_count=task.call_count,
        elapsed_ms=elapsed_ms,
    )
