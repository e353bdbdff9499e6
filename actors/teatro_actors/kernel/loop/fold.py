"""Folds events into a session's state, so that resuming and recovering from a crash are the same thing."""

from msgspec.structs import replace

from teatro_actors.kernel.history.transcript import fold_history
from teatro_actors.kernel.loop import output_limit, recap
from teatro_actors.kernel.loop.progress import Progress
from teatro_actors.kernel.loop.state import Delegation, OpenReply, PendingCall, State, Task, add_usage, with_call
from teatro_actors.kernel.loop.tools import unwrap
from teatro_core.messages import events as e
from teatro_core.messages.model import ToolCall
from teatro_core.messages.policy import Mode
from teatro_core.messages.tasks import TaskOptions


def fold(state: State, event: e.JournaledEvent) -> State:
    after = _fold_session(state, event)
    if after.task and after.task.options.on:
        from teatro_actors.kernel.loop import placement  # Only a task on a worker loads it.

        return placement.fold(after, state.task, event)
    return after


def _fold_session(state: State, event: e.JournaledEvent) -> State:
    had_open_reply = state.history.reply_is_open
    task, history = state.task and _fold_task(state.task, event), fold_history(state.history, event)
    state = replace(state, seq=event.seq, task=task, history=history)
    match event:
        case e.ToolResult():
            state = replace(state, folder=event.folder or state.folder, exported=state.exported.union(event.exported))
            return state if event.errand else replace(state, last_input_seq=event.seq)
        case e.AssistantComplete():
            if had_open_reply:  # Its results may all be there already, and are input that follows it.
                state = replace(state, last_input_seq=event.seq)
            return replace(state, last_reply_seq=event.seq, usage=add_usage(state.usage, event.usage))
        case e.SubagentFinished() | e.UsageAdded():
            return replace(state, usage=add_usage(state.usage, event.usage))
        case e.SummaryWritten():
            return replace(state, last_input_seq=event.seq, usage=add_usage(state.usage, event.usage))
        case e.TaskStarted():
            if event.fresh:
                state = replace(state, granted=frozenset(event.granted), exported=frozenset(), ceilings={})
            if event.fresh or (event.options.folder != state.start_folder and not event.options.on):
                state = replace(state, start_folder=event.options.folder, folder=event.options.folder)
            if not event.options.direct:
                state = replace(state, unread=(), recap="", task_began_at=event.ts)
            state = _with_mode(state, event.options, event.options.mode)
            task = Task(event.task, event.options, event.ts, opening_calls=event.opening_calls, focus=event.focus)
            return replace(state, task=task, options=event.options)
        case e.TaskTerminated():
            ending = state.task
            # A note that the model never got is given again in the next task.
            notes = {} if ending and (ending.reminders or ending.deferred_reminders) else state.host_notes
            if ending and event.status == "cancelled" and not ending.options.direct:
                state = replace(state, recap=recap.after_cancelling(ending.reply_count))
            elif ending and ending.cut_short:
                state = replace(state, recap=output_limit.CUT_TEXT)
            if ending and ending.background:
                state = replace(state, recap=f"{state.recap} {recap.SUBAGENTS_GONE}".lstrip())
            unread = state.unread + (ending.queued if ending else ())
            return replace(state, task=None, last_end=event, host_notes=notes, unread=unread)
        case e.InputRefused():  # The date, the mode and the hosts' notes may have gone with it.
            return replace(state, refused_seq=event.seq, recap=recap.LEFT_OUT, context="", host_notes={})
        case e.ChoiceMade():
            return replace(state, choice=event)
        case e.EpochStarted():
            return replace(state, last_input_seq=event.seq, model=event.model, prefix=event.prefix)
        case e.UserMessage():
            return replace(state, last_input_seq=event.seq, context=event.context or state.context)
        case (
            e.SystemReminder() | e.HistoryMasked() | e.HistoryCompacted() | e.SummaryRequested() | e.ContextOverflowed()
        ):
            return replace(state, last_input_seq=event.seq)
        case e.DecisionMade():
            return replace(state, granted=state.granted.union(event.granted))
        case e.PlanUpdated():
            return replace(state, plan=event)
        case e.HostNoted():
            task, outdated = state.task, state.host_notes.get(event.address)
            if task:  # A note that the model has yet to get gives way to the new one.
                reminders, deferred_reminders = (
                    tuple(x for x in xs if x != outdated) for xs in (task.reminders, task.deferred_reminders)
                )
                task = replace(task, reminders=reminders, deferred_reminders=deferred_reminders)
            return replace(state, task=task, host_notes=state.host_notes | {event.address: event.text})
        case e.GoalSet():
            return replace(state, goal=event.text, context="")
        case e.OptionsChanged():
            state = _with_mode(state, state.options, event.mode)
            return replace(state, context="")  # It names the mode, so the next task states it anew.
        case e.PauseEnded():
            return replace(state, ceilings=state.ceilings | event.session_ceilings)
    return state


def _with_mode(state: State, options: TaskOptions | None, mode: Mode) -> State:
    if options and options.interactive and not (options.one_shot or options.direct):
        return replace(state, attended_mode=mode)
    return state


def _fold_task(task: Task, event: e.JournaledEvent) -> Task:
    match event:
        case e.CallsReceived():
            calls = (*task.open_reply.kept.calls, *event.calls) if task.open_reply else event.calls
            kept = e.AssistantComplete(text=event.text, calls=calls, reasoning=event.reasoning, replay=event.replay)
            return replace(_add_calls(task, event.seq, calls), open_reply=OpenReply(event.request, kept))
        case e.AssistantComplete(text=text, calls=calls):
            task, is_empty = _add_calls(task, event.seq, calls), not calls and not text.strip()
            return replace(
                task,
                open_reply=None,
                final=None if calls or is_empty else text,
                cut_short=event.cut_short and not calls,
                last_text=text if text.strip() else task.last_text,
                empty_replies=task.empty_replies + 1 if is_empty else 0,
                usage=add_usage(task.usage, event.usage),
                reply_count=task.reply_count + 1,
                has_failed_call=task.has_failed_call or event.broke_off,  # An answer may rest on calls that are lost.
                reminders=task.reminders + task.deferred_reminders,
                deferred_reminders=(),
                background=tuple(replace(each, is_due=bool(each.report)) for each in task.background),
            )
        case e.CallNormalised():
            return with_call(task, event.call.id, call=event.call, is_normalised=True)
        case e.ToolStarted():
            task = with_call(task, event.call_id, started=event)
            return task if event.errand else replace(task, progress=task.progress.at_start(event))
        case e.ToolResult():
            return _fold_result(task, event)
        case e.AskUser() if task.open_call(event.call_id) is None:
            return replace(task, pause=event)
        case e.DecisionRequired() | e.AskUser():
            return with_call(task, event.call_id, asked=event)
        case e.DecisionMade():
            if event.saved:  # The next task reads them from the home, where the user may have removed one.
                saved = task.options.saved_approvals + event.saved
                task = replace(task, options=replace(task.options, saved_approvals=saved))
            return with_call(task, event.call_id, approved=event.approved)
        case e.AssistantMessage(final=True):
            return replace(task, final=event.text)
        case e.InputQueued():
            abandoned = task.open_reply.request if task.open_reply else task.abandoned_request
            return replace(task, queued=(*task.queued, event), abandoned_request=abandoned)
        case e.InputWithdrawn():
            return replace(task, queued=tuple(each for each in task.queued if each.id not in event.ids))
        case e.UserMessage():
            return replace(task, queued=task.queued[1:], final=None, cut_short=False)
        case e.TaskDetached():
            return replace(task, options=replace(task.options, detached=True))
        case e.OptionsChanged():
            return replace(task, options=event.applied_to(task.options))
        case e.ReminderQueued():
            return replace(task, reminders=(*task.reminders, event.text))
        case e.SystemNotice() if task.final is not None or task.options.direct:
            return replace(task, notices=(*task.notices, event.text))
        case e.SystemReminder(kind="checks_failed"):
            return replace(task, final=None, repairs=(*task.repairs, task.call_count))
        case e.SystemReminder(kind="answer_misfit"):
            return replace(task, final=None, misfits=task.misfits + 1)
        case e.SystemReminder(kind="subagent_report" | "opening_results"):
            return replace(task, final=None, opening_calls=())
        case e.SystemReminder():
            sent_back = task.sent_back + (task.final is not None)
            return replace(task, reminders=(), final=None, cut_short=False, sent_back=sent_back)
        case e.ErrandBegun():
            return replace(task, open_calls=(PendingCall(event.call, internal=event), *task.open_calls))
        case e.PauseEnded():
            return replace(task, pause=None, ceilings=task.ceilings | event.task_ceilings, progress=Progress())
        case e.HostNoted() if event.text and task.open_calls:
            return replace(task, reminders=(*task.reminders, event.text))
        case e.HostNoted() if event.text:
            return replace(task, deferred_reminders=(*task.deferred_reminders, event.text))
        case e.HostAsked():
            return with_call(task, event.call_id, question=event, answer=None)
        case e.HostAnswered():
            return with_call(task, event.call_id, answer=event, asked=None)
        case e.PictureTaken():
            return with_call(task, event.call_id, picture=event)
        case e.SubagentStarted():
            return with_call(task, event.call_id, subagent=event.session)
        case e.SubagentDetached() if pending := task.open_call(event.call_id):
            work = Delegation(call=pending.call, task=event.task, checkout=event.checkout, is_started=True)
            return replace(task, background=(*task.background, work))
        case e.SubagentFinished() if event.background_task:
            is_due = task.phase not in ("thinking", "summarising")
            background = tuple(
                replace(each, report=event, is_due=is_due) if each.task == event.background_task else each
                for each in task.background
            )
            return replace(task, background=background, usage=add_usage(task.usage, event.usage))
        case e.SubagentRejoined():
            background = tuple(each for each in task.background if each.task != event.task)
            return replace(task, background=background, blocked=(*task.blocked, *filter(None, [event.blocked])))
        case e.SubagentFinished():
            return with_call(replace(task, usage=add_usage(task.usage, event.usage)), event.call_id, report=event)
        case e.UsageAdded():
            return replace(task, usage=add_usage(task.usage, event.usage), abandoned_request="")
        case e.ContextOverflowed():
            return replace(task, overflow=event.text, overflows=task.overflows + 1)
        case e.HistoryMasked() | e.HistoryCompacted():
            return replace(task, overflow="")
        case e.SummaryRequested():
            return replace(task, summarising=True)
        case e.SummaryWritten():
            return replace(task, summarising=False, usage=add_usage(task.usage, event.usage))
    return task


def _add_calls(task: Task, seq: int, calls: tuple[ToolCall, ...]) -> Task:
    """`calls` are all of the reply's so far. Its first event begins a turn."""
    if task.open_reply:
        calls = calls[len(task.open_reply.kept.calls) :]
    else:
        task = replace(
            task, turn=seq, internal_results={}, has_failed_call=False, not_started=(), notices=(), overflows=0
        )
    opened = (PendingCall(unwrap(call)) for call in calls)
    return replace(task, open_calls=(*task.open_calls, *opened), call_count=task.call_count + len(calls))


def _fold_blocked(task: Task, pending: PendingCall, result: e.ToolResult) -> Task:
    """A command that later succeeds did not need its refused connection, which may have been a check for updates."""
    if not (result.blocked or task.blocked_commands):
        return task
    command = pending.started.summary if pending.started and pending.has_trait("shell") else ""
    if result.blocked and result.error and command:
        return replace(task, blocked_commands=task.blocked_commands | {command: result.blocked})
    if result.blocked:
        return replace(task, blocked=(*task.blocked, result.blocked))
    if result.exit_code == 0:
        others = {other: reason for other, reason in task.blocked_commands.items() if other != command}
        return replace(task, blocked_commands=others)
    return task


def _fold_result(task: Task, result: e.ToolResult) -> Task:
    pending = task.open_call(result.call_id)
    if pending is None:
        return task
    failed_tools = frozenset() if result.diff else task.failed_tools - {result.tool_name}
    task = replace(
        _fold_blocked(task, pending, result),
        open_calls=tuple(other for other in task.open_calls if other is not pending),
        not_started=task.not_started if pending.started else (*task.not_started, result.call_id),
        failed_tools=failed_tools | {result.tool_name} if result.error else failed_tools,
    )
    if internal := pending.internal:
        if internal.kind == "afterTool" and result.verdict == "deny":
            task = replace(task, has_failed_call=True)
        return replace(task, internal_results=task.internal_results | {(internal.kind, internal.subject): result})
    progress = task.progress.after(pending.call, result, task.turn)
    has_failed = result.error or result.verdict == "fail"
    return replace(task, has_failed_call=task.has_failed_call or has_failed, progress=progress)
