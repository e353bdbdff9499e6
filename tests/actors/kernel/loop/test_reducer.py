"""The pure loop, under any order of answers, repeats and crashes."""

import functools

from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.kernel.loop import reducer
from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.loop.stimuli import Begin, Resume, Stop
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.hooks import Hook
from teatro_core.messages.model import (
    AssistantEntry,
    Model,
    ModelCalled,
    ModelReplied,
    ToolCall,
    ToolDefinition,
    ToolEntry,
)
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import CallResult, InspectCall, Inspection, Intent, RunCall, ToolSpec
from tests.support.progress import every_round_makes_progress  # noqa: F401

SCHEMA = {"type": "object", "properties": {}}
SPECS = [
    ToolSpec(
        definition=ToolDefinition(name="bash", description="", parameters=SCHEMA),
        effect="execute",
        commands=("command",),
        traits=("shell",),
    ),
    ToolSpec(
        definition=ToolDefinition(name="read_file", description="", parameters=SCHEMA), effect="read", paths=("path",)
    ),
    ToolSpec(
        definition=ToolDefinition(name="write_file", description="", parameters=SCHEMA), effect="write", paths=("path",)
    ),
    ToolSpec(definition=ToolDefinition(name="apply_patch", description="", parameters=SCHEMA), effect="write"),
    ToolSpec(
        definition=ToolDefinition(name="run_hooks", description="", parameters=SCHEMA), effect="execute", hidden=True
    ),
]
WORLD = reducer.World(Catalogue(SPECS, "host", "sandbox"), 0)
CALLS = [
    ("bash", '{"command": "make"}'),
    ("read_file", '{"path": "a"}'),
    ("write_file", '{"path": "a"}'),
    ("toolbox", '{"name": "write_file", "arguments": {"path": "a"}}'),
    ("message", '{"type": "ask", "text": "?"}'),
    ("message", '{"type": "result", "text": "!"}'),
    ("bash", '{"command": "cut o'),
    ("run_hooks", "{}"),
]


def answers_to(state, data):
    """All that could arrive next."""
    for pending_effects in reducer.pending_effects(state, "s", WORLD.catalogue):
        match pending_effects:
            case reducer.NextReply():
                drawn = data.draw(st.lists(st.sampled_from(CALLS), max_size=4))
                calls = tuple(
                    ToolCall(id=f"{state.seq}-{n}", name=name, arguments=given) for n, (name, given) in enumerate(drawn)
                )
                if state.task.open_reply and data.draw(st.integers(0, 4)):  # Otherwise the gateway has lost it.
                    calls = state.task.open_reply.kept.calls + calls
                kind = data.draw(st.sampled_from([ModelReplied, ModelCalled]))
                text = data.draw(st.sampled_from(["", "text"]))
                yield kind(session="s", request=pending_effects.request, text=text, calls=calls)
            case InspectCall(call=call):
                yield Inspection(
                    session="s",
                    call_id=call.id,
                    intent=Intent(**{"reads" if call.name == "read_file" else "writes": ("/p/a",)}),
                )
            case RunCall(call=call):
                verdict = data.draw(st.sampled_from(["pass", "deny", "ask", None]))
                yield CallResult(session="s", call_id=call.id, text=verdict or "broken", verdict=verdict)
    for asked in [state.task.pause, *(pending.asked for pending in state.task.open_calls if not pending.approved)]:
        if isinstance(asked, e.DecisionRequired):
            yield r.Decide(call_id=asked.call_id, approved=data.draw(st.booleans()), always=data.draw(st.booleans()))
        elif asked:
            yield r.Answer(call_id=asked.call_id, text="continue")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.booleans(), st.booleans(), st.booleans())
def test_every_call_gets_one_result_and_none_runs_twice_or_unapproved(data, yolo, interactive, hooked):
    hooks = tuple(Hook(event=event, command="x") for event in ("beforeTool", "afterTool", "taskEnd")) if hooked else ()
    options = TaskOptions(
        project="/p",
        folder="/p",
        models=(Model(provider="p", name="m", base_url="u"),),
        yolo=yolo,
        interactive=interactive,
        hooks=hooks,
        max_turns=4,
    )
    state, journal = reducer.step(State(), Begin("t", options, "goal"), WORLD)
    arrived, sent = [Resume(), r.Steer(text="also")], ()
    for _ in range(40):
        if state.task is None:
            break
        fresh = list(answers_to(state, data))
        assert fresh, "the task waits for nothing that could come"
        running = [pending.started for pending in state.task.open_calls if pending.started and not pending.internal]
        assert len(running) <= 1 or all(started.effect == "read" for started in running)
        arrived.append(data.draw(st.sampled_from(fresh * 3 + arrived[:2] + arrived[-2:])))
        if data.draw(st.integers(0, 5)) == 0:  # a crash: only the journal is left
            state = functools.reduce(fold, journal, State())
        state, events = reducer.step(state, arrived[-1], WORLD)
        journal += events
        assert state.history.entries()[: len(sent)] == sent
        sent = state.history.entries()
    journal += reducer.step(state, Stop("cancelled", ""), WORLD)[1]

    assert [event.seq for event in journal] == list(range(1, len(journal) + 1))
    assert [type(event) for event in journal].index(e.TaskTerminated) == len(journal) - 1
    started = [event for event in journal if isinstance(event, e.ToolStarted)]
    assert len({event.call_id for event in started}) == len(started)
    approved = {event.call_id for event in journal if isinstance(event, e.DecisionMade) and event.approved}
    for event in started:
        assert event.errand == (event.tool_name == "run_hooks")
        assert (
            yolo or event.errand or event.effect == "read" or event.call_id in approved or "earlier" in event.allowed_by
        )
    entries = functools.reduce(fold, journal, State()).history.entries()
    called = [call.id for x in entries if isinstance(x, AssistantEntry) for call in x.calls]
    assert [x.call_id for x in entries if isinstance(x, ToolEntry)] == called
    assert {event.call_id for event in started if not event.errand} <= set(called)
