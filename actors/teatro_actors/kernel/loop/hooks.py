"""When the user's hooks run, and what their answers mean."""

from teatro_actors.kernel.loop.internal_calls import internal_call
from teatro_core.messages import events as e
from teatro_core.messages.hooks import HOOK_TOOL, HookEvent
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions

MAX_TEXT_LENGTH = 100_000
_DECISIONS = ("deny", "error", "ask", "allow", "pass")


def hook_call(
    options: TaskOptions, event: HookEvent, call: ToolCall | None = None, text: str = ""
) -> list[e.JournaledEvent]:
    """Returns no call if no hook concerns the event. A subagent runs only the hooks of tools."""
    tool = call.name if call else ""
    if not any(hook.concerns(event, tool) for hook in options.hooks) or (options.parent and not call):
        return []
    subject, arguments = (call.id, call.arguments) if call else ("", "")
    text, is_cut = text[:MAX_TEXT_LENGTH], len(text) > MAX_TEXT_LENGTH
    return [
        internal_call(event, HOOK_TOOL, subject, event=event, tool=tool, arguments=arguments, text=text, cut=is_cut)
    ]


def decision_of(result: e.ToolResult) -> tuple[str, str]:
    """Returns the decision and its text. An unclear one is an error, so a broken hook never allows a call."""
    if result.verdict and result.verdict in _DECISIONS:
        return result.verdict, result.content.partition("\n")[2].strip()  # The first line repeats the verdict.
    return "error", result.content.strip()


def messages_after(kind: e.InternalCallKind, result: e.ToolResult) -> list[e.JournaledEvent]:
    """Tells the model or the user what a hook said, where that blocks nothing."""
    decision, words = decision_of(result)
    if decision == "error":
        return [e.SystemNotice(text=words)] if kind in ("afterTool", "taskEnd") else []
    if words and (decision in ("pass", "allow") or kind == "afterTool"):
        return [e.ReminderQueued(text=f"From the user's hook: {words}")]
    return []
