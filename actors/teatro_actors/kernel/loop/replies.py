"""Turns what the gateway says of a reply into events. A reply's calls may come, and run, ahead of its end."""

from msgspec.structs import replace

from teatro_actors.kernel.loop import limits, output_limit
from teatro_actors.kernel.loop.state import State, Task
from teatro_core.messages import events as e
from teatro_core.messages.model import ModelCalled, ModelFailed, ModelReplied, ToolCall

BROKE_OFF = "The reply broke off. It is kept up to its last whole call, and the model goes on from there."
GO_ON = "A fault cut your reply off after its last call above. Go on from there."
Events = list[e.JournaledEvent]


def called(task: Task, part: ModelCalled) -> Events:
    known = _known_calls(task)
    if part.calls[: len(known)] != known[: len(part.calls)]:  # A restarted gateway has begun another reply.
        return _lost(task)
    if new := part.calls[len(known) :]:
        text, reasoning, replay = part.text, part.reasoning, part.replay
        return [e.CallsReceived(request=part.request, text=text, calls=new, reasoning=reasoning, replay=replay)]
    return []


def replied(state: State, task: Task, whole: ModelReplied, external: limits.ExternalUsage) -> Events:
    known = _known_calls(task)
    if whole.calls[: len(known)] != known:
        return _lost(task)
    reply = e.AssistantComplete(
        text=whole.text,
        calls=whole.calls,
        reasoning=whole.reasoning,
        usage=whole.usage,
        replay=whole.replay,
        cut_short=whole.cut_short,
        broke_off=whole.broke_off,
    )
    notices = [e.SystemNotice(text=notice) for notice in whole.notices]
    cut = output_limit.after_cut_calls(state) if whole.cut_short and whole.calls else []
    told = _tell() if whole.broke_off else cut
    return [*notices, reply, *told, *limits.warnings(task, external.today, whole.usage)]


def cut_off(task: Task) -> Events:
    """Ends an open reply with the calls that have come."""
    return [replace(task.open_reply.kept, broke_off=True)] if task.open_reply else []


def count_abandoned(state: State, task: Task, late: ModelCalled | ModelReplied | ModelFailed) -> Events:
    """A reply that the user cut off may stream to its end while its calls run, and the provider bills all of it."""
    if isinstance(late, ModelReplied) and late.request == task.abandoned_request and state.model:
        return [e.UsageAdded(model=f"{state.model.provider}/{state.model.name}", usage=late.usage)]
    return []


def _known_calls(task: Task) -> tuple[ToolCall, ...]:
    return task.open_reply.kept.calls if task.open_reply else ()


def _lost(task: Task) -> Events:
    return [*cut_off(task), *_tell()]


def _tell() -> Events:
    return [e.SystemNotice(text=BROKE_OFF), e.ReminderQueued(text=GO_ON)]
