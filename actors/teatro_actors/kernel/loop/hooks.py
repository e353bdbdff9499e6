"""When the user's hooks run, and what their answers mean."""

from teatro_actors.kernel.loop.internal_calls import errand
from teatro_core.messages import events as e
from teatro_core.messages.hooks import HOOK_TOOL, HookEvent
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions

MAX_TEXT_LENGTH = 100_000
_DECISIONS = ("deny", "error", "ask", "allow", "pass")


def purpose_of(event: HookEvent, call: ToolCall | None = None) -> str:
    return f"hook:{event}:{call.id if call else ''}"


def hook_errand(
    options: TaskOptions, event: HookEvent, call: ToolCall | None = None, text: str = ""
) -> list[e.JournaledEvent]:
    """Nothing if no hook concerns the event. A subagent's calls meet the tool hooks, but its task is no new one."""
    tool = call.name if call else ""
    if not any(hook.concerns(event, tool) for hook in options.hooks) or (options.parent and not call):
        return []
    details = {
        "event": event,
        "tool": tool,
        "arguments": call.arguments if call else "",
        "text": text[:MAX_TEXT_LENGTH],
    }
    return [errand(purpose_of(event, call), HOOK_TOOL, False, **details, cut=len(text) > MAX_TEXT_LENGTH)]


def decision_of(result: e.ToolResult) -> tuple[str, str]:
    """The decision and its words. Whatever is no clear decision is an error, so a broken guard never allows."""
    if result.verdict and result.verdict in _DECISIONS:
        return result.verdict, result.content.partition("\n")[2].strip()  # The first line repeats the verdict.
    return "error", result.content.strip()


def aftermath(purpose: str, result: e.ToolResult) -> list[e.JournaledEvent]:
    """What the model and the user learn of a hook that blocks nothing."""
    decision, words = decision_of(result)
    is_after = purpose.startswith(("hook:afterTool", "hook:taskEnd"))
    if decision == "error":
        return [e.SystemNotice(text=words)] if is_after else []
    if words and (decision in ("pass", "allow") or purpose.startswith("hook:afterTool")):
        return [e.ReminderQueued(text=f"From the user's hook: {words}")]
    return []
