"""Modes, plans and hooks, through the real processes."""

import json

import pytest

from teatro import events
from tests.support.model import Reply, bash, call

WRITE = call("write_file", path="new.txt", content="staged words\n")


def prompts(session):
    return (event for event in session if isinstance(event, events.DecisionRequired))


@pytest.mark.parametrize("mode", ["ask", "review", "chat"])
def test_a_mode_that_changes_nothing_holds_whatever_the_model_calls(stage, model, mode):
    calls = [*WRITE.calls, *bash("touch other").calls, *call("enter_plan_mode").calls, *WRITE.calls]
    model.play(lambda _: Reply(calls=calls) if len(model.requests) == 1 else "Done.")
    stage.run("--yolo", "--mode", mode, "write it")
    assert sorted(path.name for path in stage.project.iterdir()) == [".git"]
    assert ("tools" in model.requests[0]) == (mode != "chat")


@pytest.mark.parametrize(
    ("goal", "mode"),
    [
        ("Why does the build fail?", "ask"),
        ("please review my change", "review"),
        ("Plan the move to SQLite", "plan"),
        ("Explain the failure and fix it", "agent"),
        ("add a flag", "agent"),
    ],
)
def test_auto_says_which_mode_it_picked(stage, model, goal, mode):
    assert f"Mode: {mode}, because" in stage.run("--mode", "auto", goal).stderr
    assert f"Mode: {mode}." in model.requests[0]["messages"][1]["content"]


def test_a_dry_run_shows_the_diff_and_applies_nothing(stage, model):
    model.play(WRITE, call("read_file", path="new.txt"), call("exit_plan_mode"), "Done.")
    assert "+staged words" in stage.run("--yolo", "--dry-run", "write it").stdout
    assert "staged words" in model.requests[-1].results[1]
    assert not (stage.project / "new.txt").exists()


def test_only_the_user_ends_plan_mode(stage, model):
    model.play(WRITE, "Here is my plan.")
    assert "plan mode" in stage.run("--yolo", "-y", "--mode", "plan", "write it", expect=5).stderr
    assert not (stage.project / "new.txt").exists()
    with stage.client() as client:
        session = client.start("write it", mode="plan", yolo=True)
        asked = next(prompts(session))
        assert "+staged words" in asked.diff
        assert not (stage.project / "new.txt").exists()
        session.approve(asked)
        assert session.result().final == "Here is my plan."
    assert (stage.project / "new.txt").read_text() == "staged words\n"


def test_the_model_enters_plan_mode_and_goes_on_once_its_plan_is_approved(stage, model):
    model.play(call("enter_plan_mode"), WRITE, call("exit_plan_mode", plan="Add it."), bash("cp new.txt copy"), "Done.")
    with stage.client() as client:
        session = client.start("write it", yolo=True)
        asked = next(prompts(session))
        assert asked.summary == "new.txt\nAdd it."
        session.approve(asked)
        assert session.result().status == "done"
    assert (stage.project / "copy").read_text() == "staged words\n"


def test_an_approval_given_after_the_mode_has_changed_runs_nothing(stage, model):
    model.play(WRITE, "Done.")
    with stage.client() as client:
        session = client.start("write it")
        asked = next(prompts(session))
        session.adjust(mode="ask")
        session.approve(asked)
        session.result()
    assert not (stage.project / "new.txt").exists()


def test_a_phase_brings_its_roles_checklist_once(stage, model):
    (stage.project / ".teatro/roles").mkdir(parents=True)
    (stage.project / ".teatro/roles/baker.md").write_text("Weigh the flour.")
    plan = call("plan", goal="Bake", phases=[{"title": "Mix", "state": "doing", "role": "baker"}])
    model.play(plan, plan, "Done.")
    assert "[>] Mix" in stage.run("bake it").stderr
    assert model.requests[-1].body.count(b"Weigh the flour.") == 1


def with_hooks(stage, **hooks):
    (stage.project / ".teatro").mkdir(exist_ok=True)
    (stage.project / ".teatro/config.json").write_text(json.dumps({"hooks": hooks}))


def deciding(decision, reason=""):
    return f"echo '{json.dumps({'decision': decision, 'reason': reason})}'"


def test_a_projects_hooks_wait_for_trust(stage, model):
    with_hooks(stage, taskStart=["touch hooked; echo The build is red."])
    stage.run("say hi")
    assert not (stage.project / "hooked").exists()
    stage.run("--trust", "say hi")
    assert b"The build is red." in model.requests[-1].body


def test_a_hook_denies_allows_or_adds_to_a_call(stage, model):
    before = [{"command": deciding("deny", "no shells"), "tools": ["bash"]}, deciding("allow")]
    with_hooks(stage, beforeTool=before, afterTool=["echo Remember to format."])
    model.play(Reply(calls=[*bash("touch denied").calls, *WRITE.calls]), "Done.")
    stage.run("--trust", "-y", "write it")
    assert model.requests[1].results[0].startswith("A hook refused this: no shells (`")
    assert not (stage.project / "denied").exists()
    assert (stage.project / "new.txt").exists()
    assert "Remember to format." in model.requests[1]["messages"][-1]["content"]


def test_a_broken_guard_hook_lets_nothing_through_and_is_named(stage, model):
    with_hooks(stage, beforeTool=["python3 missing_guard.py"])
    model.play(WRITE, "Done.")
    assert "missing_guard.py" in stage.run("--trust", "--yolo", "-y", "write it", expect=5).stderr
    assert not (stage.project / "new.txt").exists()


def test_an_end_hook_sends_the_task_back_a_bounded_number_of_times(stage, model):
    with_hooks(stage, taskEnd=[deciding("deny", "the changelog is missing")])
    assert "the changelog is missing" in stage.run("--trust", "say hi", expect=1).stderr
    assert len(model.requests) == 4


@pytest.mark.parametrize("length", [100_000, 100_001])
def test_a_hook_is_told_whether_its_text_was_cut(stage, model, length):
    with_hooks(stage, taskEnd=["cat > seen"])
    model.play("x" * length)
    stage.run("--trust", "say a lot")
    seen = json.loads((stage.project / "seen").read_text())
    assert (len(seen["text"]), seen["cut"]) == (100_000, length > 100_000)
