"""When the user's hooks run, and what their answers mean."""

from msgspec.structs import replace

from teatro_actors.kernel.loop.internal_calls import internal_call
from teatro_actors.kernel.loop.state import State, Task
from teatro_core.messages import events as e
from teatro_core.messages.hooks import HOOK_TOOL, HookCase, HookEvent
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions

MAX_TEXT_LENGTH = 100_000
_DECISIONS = ("stop", "deny", "error", "ask", "allow", "pass")


def hook_call(
    options: TaskOptions, event: HookEvent, call: ToolCall | None = None, text: str = "", case: HookCase = ""
) -> list[e.JournaledEvent]:
    """Returns no call if no hook concerns the event. A subagent runs only the hooks of tools."""
    tool = call.name if call else ""
    if not any(hook.concerns(event, tool, case) for hook in options.hooks) or (options.parent and not call):
        return []
    subject, arguments = (call.id, call.arguments) if call else ("", "")
    text, is_cut = text[:MAX_TEXT_LENGTH], len(text) > MAX_TEXT_LENGTH
    given = {"tool": tool, "arguments": arguments, "text": text, "cut": is_cut, "case": case, "call_id": subject}
    return [internal_call(event, HOOK_TOOL, subject, False, event=event, **given)]


def at_start(state: State, options: TaskOptions, goal: str, is_fresh: bool) -> list[e.JournaledEvent]:
    case: HookCase = "startup" if not state.history.turns else "resume" if is_fresh else ""
    return hook_call(options, "taskStart", text=goal, case=case)


def on_question(task: Task) -> list[e.JournaledEvent]:
    """The question is out already, so it can be answered while the hook runs."""
    for pending in task.open_calls if task.options.hooks else ():
        asked, started = pending.asked, pending.started
        # A command that runs may ask too, about a connection.
        if isinstance(asked, e.DecisionRequired) and (asked.seq > started.seq if started else not pending.approved):
            subject = str(asked.seq)
            begun = (other.internal for other in task.open_calls if other.internal)
            if task.result_of("approvalAwaited", subject) or any(each.subject == subject for each in begun):
                continue
            text = f"{asked.tool_name} needs your approval, because {asked.reason}."
            if events := hook_call(task.options, "approvalAwaited", replace(pending.call, id=subject), text):
                return events
    return []


def before_compaction(task: Task, case: HookCase) -> list[e.JournaledEvent]:
    return [] if task.result_of("beforeCompaction") else hook_call(task.options, "beforeCompaction", case=case)


def reason_to_stop(task: Task) -> str:
    """Returns what a hook said that ends the task. One that ran after the answer has nothing left to stop."""
    for (kind, _), result in task.internal_results.items():
        if result.verdict == "stop" and kind != "taskEnd":
            return decision_of(result)[1]
    return ""


def decision_of(result: e.ToolResult) -> tuple[str, str]:
    """Returns the decision and its text. An unclear one is an error, so a broken hook never allows a call."""
    if result.verdict and result.verdict in _DECISIONS:
        return result.verdict, result.content.partition("\n")[2].strip()  # The first line repeats the verdict.
    return "error", result.content.strip()


def messages_after(kind: e.InternalCallKind, result: e.ToolResult) -> list[e.JournaledEvent]:
    """Tells the model or the user what a hook said, where that blocks nothing."""
    decision, words = decision_of(result)
    if decision == "error" or (decision, kind) == ("stop", "taskEnd"):
        return [] if kind in ("taskStart", "beforeTool") else [e.SystemNotice(text=words)]
    if decision == "stop" or kind == "approvalAwaited":
        return []
    if words and (decision in ("pass", "allow") or kind == "afterTool"):
        return [e.ReminderQueued(text=f"From the user's hook: {words}")]
    return []
