"""The reducer alone decides when the history shrinks, and when a subagent starts, reports and is cancelled."""

import functools

from teatro_actors.kernel.loop import reducer
from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.loop.stimuli import Begin, Stop, SubagentEnded, SubagentOpened
from teatro_actors.kernel.loop.subagents import CancelSubagents, ReportToParent
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages.model import Model, ModelReplied, ToolCall
from teatro_core.messages.tasks import TaskOptions
from tests.support.progress import every_round_makes_progress  # noqa: F401

WORLD = reducer.World(Catalogue(), 0)
MODEL = Model(provider="p", name="m", base_url="u", context_window=16_000)
OPTIONS = TaskOptions(project="/p", folder="/p", models=(MODEL,), compact_summary=False)


def effects(state):
    return reducer.pending_effects(state, "s", WORLD.catalogue)


def reply(state, text, *calls):
    replied = ModelReplied(session="s", request=reducer.request_id(state), text=text, calls=calls)
    return reducer.step(state, replied, WORLD)


def test_a_step_compacts_before_the_request_and_leaves_the_earlier_state_as_it_was():
    state, journal = State(), []
    for number in range(12):
        before, entries = state, state.history.entries()
        state, begun = reducer.step(state, Begin(str(number), OPTIONS, "go"), WORLD)
        assert before.history.entries() == entries and state.history.size < MODEL.context_window
        state, ended = reply(state, "word " * 2_000)
        journal += begun + ended
    assert any(isinstance(event, e.HistoryCompacted) for event in journal)
    assert functools.reduce(fold, journal, State()) == state


def test_a_subagent_is_started_and_reports_once_and_is_cancelled_with_its_parent():
    parent, _ = reducer.step(State(), Begin("t", OPTIONS, "goal"), WORLD)
    parent, _ = reply(parent, "", ToolCall(id="1", name="subagent_research", arguments='{"query": "where?"}'))
    (start,) = effects(parent)
    assert (start.title, start.begin.options.parent, start.begin.options.mode) == ("where?", "t", "ask")
    assert effects(reducer.step(parent, Stop("cancelled", ""), WORLD)[0]) == [CancelSubagents("t")]

    child, _ = reply(reducer.step(State(), start.begin, WORLD)[0], "Here.")
    assert ReportToParent("t", child.last_end) in effects(child)
    journal = []
    for stimulus in [SubagentOpened("1", "2")] * 2 + [SubagentEnded(child.last_end)] * 2:
        parent, events = reducer.step(parent, stimulus, WORLD)
        journal += events
    assert [type(event) for event in journal] == [e.SubagentStarted, e.SubagentFinished, e.ToolResult]
    assert journal[-1].content == "Here."
