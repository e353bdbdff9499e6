"""Starts subagents' sessions, brings their reports back, and ends them with their parent."""

from collections.abc import Iterator
from functools import reduce

from teatro_actors.kernel.loop import limits, reducer, subagents
from teatro_actors.kernel.loop.state import add_usage
from teatro_actors.kernel.runtime.session import Services, Session
from teatro_actors.kernel.runtime.session_store import SessionStore
from teatro_core.messages import events as e
from teatro_core.messages.model import Usage
from teatro_core.messages.tasks import Delegate

MAX_REPORT_LENGTH = 20_000


class Delegation:
    """All that it knows is found again in the journal, so asking twice, or after a crash, starts nothing twice."""

    def __init__(self, library: SessionStore, services: Services) -> None:
        self._library, self._services = library, services

    def run(self, parent: Session, asked: subagents.RunSubagent) -> Iterator[tuple[Session, reducer.Stimulus]]:
        """What to feed to whom."""
        task = parent.state.task
        slot = task and task.slot(asked.call.id)
        if not task or not slot or slot.report:
            return
        name = subagents.task_id(task.id, task.turn, asked.call)
        if found := self._library.holding(parent.project, name):
            child = found[0]
        else:
            options = subagents.options_for(task.id, task.options, limits.ceilings(parent.state, task), asked.checkout)
            if slot.picture:
                from teatro_actors.kernel.loop import vision

                title = vision.question(asked.call)
                begin = reducer.Begin(
                    name, vision.options_for(options), title, images=slot.picture.images, system=vision.SYSTEM
                )
            elif parent.state.prefix:
                title, system = subagents.query_of(asked.call), parent.state.prefix.system
                granted = (*parent.state.granted, *(subagents.EDITING_SCOPES if asked.checkout else ()))
                begin = reducer.Begin(name, options, subagents.prompt_for(asked.call), system=system, granted=granted)
            else:
                return
            child = self._library.open_child(parent, name, title)
            child.fresh = False
            yield child, begin
        if not slot.subagent:
            yield parent, e.SubagentStarted(call_id=asked.call.id, session=child.ref)
        if child.state.task is None:
            yield from self.after_end(child)
            yield child, reducer.Resume()
        elif child.grant is None:
            self._services.send("redactor", Delegate(parent=task.id, task=name, options=child.state.task.options))

    def after_end(self, session: Session) -> Iterator[tuple[Session, reducer.Stimulus]]:
        """A task has ended: its subagents stop, and if it is one, its parent hears of it."""
        end, options = session.state.last_end, session.state.options
        if end is None or options is None:
            return
        for other in list(self._library.live.values()):
            task = other.state.task
            if task and task.options.parent == end.task:
                yield other, reducer.Stop("cancelled", "Its parent task has ended.")
            elif task and task.id == options.parent:
                for slot in task.slots:
                    if not slot.report and subagents.task_id(task.id, task.turn, slot.call) == end.task:
                        yield other, _report(slot.call.id, end, task.options.interactive)

    def relatives(self, session: Session) -> list[Session]:
        """The other sessions in which a task's tree still runs."""
        task = session.state.task
        root = task and (task.options.parent or task.id)
        others = (other for other in self._library.live.values() if other is not session)
        return [other for other in others if (its := other.state.task) and root in (its.id, its.options.parent)]

    def spent_by_relatives(self, session: Session) -> Usage:
        """What the rest of a task's tree has spent and its own events do not show yet."""
        tasks = (relative.state.task for relative in self.relatives(session))
        return reduce(add_usage, (task.usage for task in tasks if task), Usage())


def _report(call_id: str, end: e.TaskTerminated, parent_can_ask: bool) -> e.SubagentFinished:
    text = end.final[:MAX_REPORT_LENGTH] + ("\n[The report was cut.]" if len(end.final) > MAX_REPORT_LENGTH else "")
    if end.status != "done":
        text = f"{text}\n[The subagent ended as {end.status}: {end.error}]".lstrip()
    blocked = end.error if end.status == "blocked" and not parent_can_ask else ""
    return e.SubagentFinished(
        call_id=call_id, text=text, error=end.status not in ("done", "blocked"), blocked=blocked, usage=end.usage
    )
