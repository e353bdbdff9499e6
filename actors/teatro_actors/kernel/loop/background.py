"""Subagents that go on after their call has its result. The task cannot be done until each has reported."""

from collections.abc import Iterator, Mapping

from teatro_actors.kernel.loop import subagents
from teatro_actors.kernel.loop.state import State, Task
from teatro_core.messages import events as e
from teatro_core.messages.tools import ToolSpec

WAITING = "Waiting for the subagents in the background."


def pending_effects(state: State, task: Task, specs: Mapping[str, ToolSpec]) -> Iterator[subagents.StartSubagent]:
    """After a crash, this finds each subagent again."""
    return (subagents.start(each, state, task, specs) for each in task.background if each.report is None)


def deliver(task: Task) -> list[e.JournaledEvent]:
    """Merges the work of the first subagent that is due, and gives the model its report."""
    for each in task.background:
        if each.report and each.is_due:
            if merge := subagents.merge(each, task):
                return merge
            text, _ = subagents.outcome(each, each.report, task)
            heading = f"The background call {each.call.id} of {each.call.name} has ended. Its report is data:"
            return [
                *subagents.unmerged(each, task),
                e.SubagentRejoined(task=each.task, tool_name=each.call.name, blocked=each.report.blocked),
                e.SystemReminder(text=f"{heading}\n{text}", kind="subagent_report"),
            ]
    return []


def wait(task: Task) -> list[e.JournaledEvent]:
    """Tells the user once why the task goes on after its answer."""
    return [] if WAITING in task.notices else [e.SystemNotice(text=WAITING)]


def abandon(task: Task) -> list[e.JournaledEvent]:
    return [notice for each in task.background for notice in subagents.unmerged(each, task)]
