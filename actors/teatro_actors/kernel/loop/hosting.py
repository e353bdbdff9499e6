"""Where a call runs, and what hosts besides the executor say to a task: their tools, notices and questions.

All that concerns workers is in `placement`, which only a task that uses one loads.
"""

from typing import NamedTuple

from msgspec.structs import replace

from teatro_actors.kernel.loop import connections
from teatro_actors.kernel.loop.state import State, Task
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages.hosts import (
    AT_HOME,
    HostAnswer,
    HostNotice,
    HostQuestion,
    OfferTools,
    Sync,
    Synced,
    WorkerGone,
)
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import Neighbour, TaskOptions
from teatro_lib.policy.gate import SessionContext

FromHost = OfferTools | HostNotice | HostQuestion | Synced | WorkerGone
WORKER_LEVEL = (
    "Approvals are at the level edits, not auto. This session runs on a worker, whose sandbox has not been probed. "
    f"Use `--on {AT_HOME}` to be asked less."
)


class Place(NamedTuple):
    """A call's host, with the task and the session as they are seen from there. Until it `is_ready`, the call waits."""

    address: str
    host: str
    options: TaskOptions
    context: SessionContext
    is_ready: bool = True


def place_of(call: ToolCall, state: State, task: Task, catalogue: Catalogue) -> Place:
    address, options, site = catalogue.address_of(call.name), task.options, task.worker.site
    granted = state.granted.union(options.saved_approvals) if options.saved_approvals else state.granted
    context = SessionContext(state.folder, catalogue.sandbox, granted, state.exported)
    if not options.on:
        return Place(address, catalogue.host_at(address), options, context)
    from teatro_actors.kernel.loop import placement
    from teatro_lib.placement import at_site

    at_home = address != "executor" or placement.runs_at_home(call, catalogue)
    is_ready = not placement.must_wait(task.worker, at_home)
    if at_home or site is None:  # The session's shell is on the worker.
        context = SessionContext(options.folder, catalogue.sandbox, granted)
        return Place(address, catalogue.host_at(address), options, context, is_ready)
    context = SessionContext(state.folder, site.sandbox, granted, state.exported)
    return Place(site.worker, site.worker, at_site(options, site), context, is_ready)


def level_notices(wanted: TaskOptions, given: TaskOptions) -> tuple[str, ...]:
    """Says why `placed` has lowered the level, if it has. The client cannot know where the session last ran."""
    return (WORKER_LEVEL,) if wanted.approvals != given.approvals else ()


def placed(options: TaskOptions, state: State, neighbour: str = "") -> TaskOptions:
    """A task that names no label runs where `state` last did. That is its own session's state, or its `neighbour`'s."""
    label = options.on or (state.options.on if state.options else "")
    if not label:
        return options
    if label.casefold() == AT_HOME:
        return replace(options, on="")
    if options.approvals == "auto":  # The probe ran on this machine, and says nothing of a worker's sandbox.
        options = replace(options, approvals="edits")
    return replace(
        options, on=label, beside=Neighbour(session=neighbour, worker=state.last_worker) if neighbour else None
    )


def waits_for_worker(task: Task) -> bool:
    return bool(task.options.on and (task.worker.ending or not task.worker.was_placed))


def exchanges(state: State, task: Task, session: str) -> list[Sync]:
    if not task.options.on:
        return []
    from teatro_actors.kernel.loop import placement

    return placement.pending_effects(state, task, session)


def at_end(task: Task | None, end: e.TaskTerminated, may_wait: bool) -> e.TaskTerminated | e.EndDeferred:
    if not (task and task.options.on):
        return end
    from teatro_actors.kernel.loop import placement

    return placement.at_end(task, end, may_wait)


def release(task: Task) -> list[e.JournaledEvent]:
    from teatro_actors.kernel.loop import placement

    return placement.release(task)


def react(state: State, task: Task, news: FromHost, catalogue: Catalogue) -> list[e.JournaledEvent]:
    match news:
        case Synced() | WorkerGone():
            from teatro_actors.kernel.loop import placement

            return placement.react(task, news)
        case OfferTools() if news.note != state.host_notes.get(news.address, ""):
            return [e.HostNoted(address=news.address, text=news.note)]
        case HostNotice():
            return [e.SystemNotice(text=news.text)]
        case HostQuestion() if (pending := task.open_call(news.call_id)) and pending.started:
            if pending.question is None or pending.question.question != news.question:
                asked = e.HostAsked(call_id=news.call_id, question=news.question)
                if news.scope:
                    granted = place_of(pending.call, state, task, catalogue).context.granted
                    return [asked, connections.ask(news, pending.started, task, granted)]
                if not task.options.interactive:
                    return [asked, e.HostAnswered(call_id=news.call_id, text=None)]
                return [asked, e.AskUser(call_id=news.call_id, text=news.text, options=news.options)]
    return []


def answers(task: Task) -> list[HostAnswer]:
    return [
        HostAnswer(
            address=pending.started.address,
            task=task.id,
            question=pending.question.question,
            text=pending.answer.text,
            connection=pending.answer.connection,
        )
        for pending in task.open_calls
        if pending.started and pending.question and pending.answer
    ]
