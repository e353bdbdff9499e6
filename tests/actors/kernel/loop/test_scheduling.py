"""Which calls run together, what a failed edit holds back, and how an open reply ends."""

import json

import pytest

from teatro_actors.kernel.loop import reducer, replies
from teatro_actors.kernel.loop.scheduling import AFTER_FAILED_EDIT
from teatro_actors.kernel.loop.shell_calls import PATCH_ALONE
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.loop.stimuli import Begin
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.model import Model, ModelCalled, ModelFailed, ModelReplied, ToolCall, Usage
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import CallResult, InspectCall, Inspection, Intent
from tests.actors.kernel.loop.test_reducer import WORLD

READ, WRITE = ("read_file", {"path": "a"}), ("write_file", {"path": "a"})
ANSWER = ("message", {"type": "result", "text": "All done."})


def bash(command, **options):
    return "bash", {"command": command, **options}


class Loop:
    """A task whose inspections are answered at once. A call's id is its place in the reply."""

    def __init__(self, yolo=True):
        model = Model(provider="p", name="m", base_url="u")
        options = TaskOptions(project="/p", folder="/p", models=(model,), yolo=yolo, interactive=True)
        self.state, self.events = reducer.step(State(), Begin("t", options, "goal"), WORLD)
        self.request = reducer.request_id(self.state)

    def feed(self, stimulus):
        self.state, events = reducer.step(self.state, stimulus, WORLD)
        self.events += events
        effects = reducer.pending_effects(self.state, "s", WORLD.catalogue)
        if call := next((effect.call for effect in effects if isinstance(effect, InspectCall)), None):
            intent = Intent(writes=("/p/a",)) if call.name == "write_file" else Intent(reads=("/p/a",))
            self.feed(Inspection(session="s", call_id=call.id, intent=intent))

    def reply(self, *calls, kind=ModelReplied, **fields):
        made = tuple(ToolCall(id=str(n), name=name, arguments=json.dumps(x)) for n, (name, x) in enumerate(calls))
        self.feed(kind(session="s", request=self.request, text="", calls=made, **fields))

    def finish(self, ids, error=False):
        for call_id in ids:
            self.feed(CallResult(session="s", call_id=call_id, text="output", error=error))

    @property
    def running(self):
        return "".join(pending.call.id for pending in self.state.task.open_calls if pending.started)

    @property
    def told(self):
        return [entry.text for entry in self.state.history.entries()[2:]]


@pytest.mark.parametrize(
    ("calls", "batches"),
    [
        ([bash("grep -r x . | head"), READ, bash("git log -3"), bash("cd /p && ls")], "0123"),
        ([bash("ls"), WRITE, bash("ls"), bash("cat a"), bash("make"), READ], "0 1 23 4 5"),
        ([bash("make"), bash("make a", independent=True), bash("make b", independent=True), WRITE], "0 12 3"),
        (
            [bash("ls"), bash("cd src && ls"), bash("x=1"), bash("ls > a"), bash("sleep 5"), bash("cat a")],
            "0 1 2 3 4 5",
        ),
        ([READ, bash("make", independent=True), bash("ls", independent=True), READ, bash("cat log")], "012 34"),
        ([bash("ls"), bash("", job=1, action="wait"), bash("ls")], "0 1 2"),
    ],
)
@pytest.mark.parametrize("kind", [ModelReplied, ModelCalled])
def test_calls_run_together_only_if_none_can_disturb_another(calls, batches, kind):
    loop, seen = Loop(), []
    loop.reply(*calls, kind=kind)
    while loop.running:
        seen.append(loop.running)
        loop.finish(reversed(loop.running))
    assert " ".join(seen) == batches


@pytest.mark.parametrize("leaving", [bash("git push", independent=True), bash("ls", unsandboxed=True)])
def test_a_command_that_leaves_the_sandbox_runs_alone(leaving):
    loop = Loop()
    loop.reply(bash("make", independent=True), leaving, bash("ls"))
    assert [pending.phase for pending in loop.state.task.open_calls] == ["running", "checking", "checking"]
    loop.finish("0")
    loop.feed(r.Decide(call_id="1", approved=True))
    assert loop.running == "1"


def test_independent_commands_ask_one_at_a_time():
    loop = Loop(yolo=False)
    loop.reply(bash("make a", independent=True), bash("ninja", independent=True))
    for call_id in "01":
        assert [p.call.id for p in loop.state.task.open_calls if p.phase == "asking"] == [call_id]
        loop.feed(r.Decide(call_id=call_id, approved=True))
    assert loop.running == "01"


def test_a_failed_edit_holds_back_the_later_commands_of_its_reply_alone():
    loop = Loop()
    loop.reply(WRITE, kind=ModelCalled)
    loop.finish("0", error=True)
    loop.reply(WRITE, bash("make", independent=True), WRITE, READ, bash("git commit -a"))
    loop.finish("23")
    assert loop.told == ["output", AFTER_FAILED_EDIT, "output", "output", AFTER_FAILED_EDIT]
    loop.request = reducer.request_id(loop.state)
    loop.reply(bash("make"), bash("make"))
    loop.finish("0", error=True)
    assert loop.running == "1"


def test_a_patch_that_the_shell_cannot_run_is_a_failed_edit():
    loop = Loop()
    loop.reply(bash("make && apply_patch <<'EOF'\n*** Begin Patch\n*** End Patch\nEOF"), bash("git commit -a"))
    assert loop.told == [PATCH_ALONE, AFTER_FAILED_EDIT]


def test_the_model_is_not_asked_again_until_its_reply_has_ended():
    loop = Loop()
    loop.reply(bash("make"), kind=ModelCalled)
    loop.finish("0")
    assert reducer.request_id(loop.state) == loop.request
    loop.reply(bash("make"))
    assert reducer.request_id(loop.state) not in ("", loop.request) and loop.told == ["output"]


@pytest.mark.parametrize("kept", [(ANSWER, bash("make")), ()], ids=["the stream failed", "the gateway died"])
def test_an_answer_in_a_reply_that_broke_off_does_not_end_the_task(kept):
    loop = Loop()
    loop.reply(ANSWER, bash("make"), kind=ModelCalled)
    loop.finish("1")
    loop.reply(*kept, broke_off=True)
    assert loop.told[0].startswith("Not delivered") and loop.told[1:] == ["output", f"[{replies.GO_ON}]"]


def test_steering_cuts_an_open_reply_off_and_its_tokens_count_once():
    loop = Loop()
    loop.reply(bash("make"), kind=ModelCalled)
    loop.feed(r.Steer(text="Stop there."))
    for _ in range(2):
        loop.reply(bash("make"), bash("make clean"), usage=Usage(completion_tokens=7))
    loop.finish("0")
    assert (loop.told, loop.running, loop.state.usage.completion_tokens) == (["output", "Stop there."], "", 7)


def test_a_refusal_after_an_early_call_fails_the_task_and_leaves_a_whole_history():
    loop = Loop()
    loop.reply(bash("make"), kind=ModelCalled)
    loop.feed(ModelFailed(session="s", task="t", request=loop.request, kind="rejected", text="It declined."))
    end = loop.events[-1]
    assert isinstance(end, e.TaskTerminated) and (end.status, end.error) == ("failed", "It declined.")
    assert len(loop.told) == 1 and "unknown" in loop.told[0]
