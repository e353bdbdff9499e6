"""Decides on a connection that a running command is making. The command waits, and goes on whatever the answer."""

from teatro_actors.kernel.loop.state import PendingCall, Task
from teatro_core.messages import events as e
from teatro_core.messages.hosts import HostQuestion
from teatro_core.messages.requests import PromptReply
from teatro_core.messages.sandbox import ConnectionAnswer


def ask(question: HostQuestion, started: e.ToolStarted, task: Task, granted: frozenset[str]) -> e.JournaledEvent:
    if question.scope in granted:
        return _answer(started.call_id, "granted")
    if task.options.yolo:
        return _answer(started.call_id, "once")
    if not task.options.interactive:
        return _answer(started.call_id, "unattended")
    return e.DecisionRequired(
        call_id=started.call_id,
        tool_name=started.tool_name,
        summary=started.summary,
        reason=question.text,
        scopes=(question.scope,),
        mode=task.options.mode,
    )


def is_late(reply: PromptReply, pending: PendingCall) -> bool:
    """Whether a reply may be meant for an earlier question of the call. One on a connection must name its own."""
    if reply.seq:
        return pending.asked is None or pending.asked.seq != reply.seq
    return pending.phase == "running" and isinstance(pending.asked, e.DecisionRequired)


def decided(decision: e.DecisionMade, reason: str = "") -> list[e.JournaledEvent]:
    if decision.approved:
        return [decision, _answer(decision.call_id, "granted" if decision.granted else "once")]
    said = [e.ReminderQueued(text=f"The user declined a connection, and said: {reason}")] if reason else []
    return [decision, _answer(decision.call_id, "declined"), *said]


def _answer(call_id: str, answer: ConnectionAnswer) -> e.HostAnswered:
    return e.HostAnswered(call_id=call_id, text=None, connection=answer)
