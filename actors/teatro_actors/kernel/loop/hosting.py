"""Where a call runs, and what hosts besides the executor say to a task: their tools, notices and questions.

All that concerns workers is in `placement`, which only a task that uses one loads.
"""

from typing import NamedTuple

from msgspec.structs import replace

from teatro_actors.kernel.loop.state import State, Task
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages.hosts import (
    AT_HOME,
    Displaced,
    HostAnswer,
    HostNotice,
    HostQuestion,
    OfferTools,
    Sync,
    Synced,
)
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import Neighbour, TaskOptions
from teatro_lib.policy.gate import SessionContext

FromHost = OfferTools | HostNotice | HostQuestion | Synced | Displaced


class Place(NamedTuple):
    """A call's host, with the task and the session as they are seen from there. Until it `is_ready`, the call waits."""

    address: str
    host: str
    options: TaskOptions
    context: SessionContext
    is_ready: bool = True


def place_of(call: ToolCall, state: State, task: Task, catalogue: Catalogue) -> Place:
    address, options, site = catalogue.address_of(call.name), task.options, task.stay.site
    context = SessionContext(state.folder, catalogue.sandbox, state.granted, state.exported)
    if not options.on:
        return Place(address, catalogue.host_at(address), options, context)
    from teatro_actors.kernel.loop import placement
    from teatro_lib.placement import at_site

    at_home = address != "executor" or placement.runs_at_home(call, catalogue)
    is_ready = not placement.must_wait(task.stay, at_home)
    if at_home or site is None:  # the session's shell is on the worker
        context = SessionContext(options.folder, catalogue.sandbox, state.granted)
        return Place(address, catalogue.host_at(address), options, context, is_ready)
    context = SessionContext(state.folder, site.sandbox, state.granted, state.exported)
    return Place(site.worker, site.worker, at_site(options, site), context, is_ready)


def placed(options: TaskOptions, state: State, neighbour: str = "") -> TaskOptions:
    """A task that names no label runs where the session of `state` last did: its own, or else `neighbour`."""
    label = options.on or (state.options.on if state.options else "")
    if not label:
        return options
    if label.casefold() == AT_HOME:
        return replace(options, on="")
    return replace(options, on=label, beside=Neighbour(session=neighbour, worker=state.worker) if neighbour else None)


def holds_back_the_model(task: Task) -> bool:
    return bool(task.options.on and (task.stay.ending or not task.stay.began))


def exchanges(state: State, session: str) -> list[Sync]:
    if not (state.task and state.task.options.on):
        return []
    from teatro_actors.kernel.loop import placement

    return placement.pending_effects(state, state.task, session)


def at_end(task: Task | None, end: e.TaskTerminated) -> e.TaskTerminated | e.EndDeferred:
    if not (task and task.options.on):
        return end
    from teatro_actors.kernel.loop import placement

    return placement.at_end(task.stay, end)


def release(task: Task) -> list[e.JournaledEvent]:
    from teatro_actors.kernel.loop import placement

    return placement.release(task)


def react(state: State, task: Task, news: FromHost) -> list[e.JournaledEvent]:
    match news:
        case Synced() | Displaced():
            from teatro_actors.kernel.loop import placement

            return placement.react(task, news)
        case OfferTools() if news.note != state.host_notes.get(news.address, ""):
            return [e.HostNoted(address=news.address, text=news.note)]
        case HostNotice():
            return [e.SystemNotice(text=news.text)]
        case HostQuestion() if (slot := task.slot(news.call_id)) and slot.started:
            if slot.question is None or slot.question.question != news.question:
                asked = e.HostAsked(call_id=news.call_id, question=news.question)
                if not task.options.interactive:
                    return [asked, e.HostAnswered(call_id=news.call_id, text=None)]
                return [asked, e.AskUser(call_id=news.call_id, text=news.text, options=news.options)]
    return []


def answers(task: Task) -> list[HostAnswer]:
    return [
        HostAnswer(address=slot.started.address, task=task.id, question=slot.question.question, text=slot.answer.text)
        for slot in task.slots
        if slot.started and slot.question and slot.answer
    ]
