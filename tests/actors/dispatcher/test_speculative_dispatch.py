"""A call goes to its worker once, unless its real paths get another verdict than the written ones."""

import pytest

from teatro import events
from teatro_core.messages import events as e
from tests.support.model import Reply, bash, call
from tests.support.repository import write
from tests.support.stage import eventually


def run(stage, **options):
    with stage.client() as client:
        return list(client.start("go ahead", on="pair", interactive=False, **options))


def count(seen, kind):
    return sum(isinstance(event, kind) for event in seen)


def edit(find, path="a.txt"):
    return "edit_file", {"path": path, "edits": [{"find": find, "replace": find.upper()}]}


def test_a_call_that_is_allowed_is_sent_once_and_journaled_with_its_real_paths(stage, model):
    (stage.project / "link").symlink_to("a.txt")
    moves = call("read_file", path="link"), call("grep", pattern="two"), bash("cat *.txt")
    model.play(*moves, "Done.")
    seen = run(stage)
    assert (count(seen, e.CallOffered), count(seen, e.CallReturned)) == (3, 0)
    started = [event for event in seen if isinstance(event, events.ToolStarted) and not event.errand]
    assert len(started) == 3 and started[0].intent.reads[0].endswith("/a.txt")
    assert all("two" in result for result in model.requests[-1].results)


@pytest.mark.parametrize(
    ("move", "yolo", "answer"),
    [
        (call("read_file", path="door"), True, "outside the project"),
        (bash("cat do*"), False, "outside the project"),
        (Reply(calls=[edit("private", "door")]), True, "outside the project"),
        (call("write_file", path="blocked/new", content="x"), True, "blocked path"),
        (Reply(calls=[edit("absent")]), True, "Edit 1 failed"),
    ],
)
def test_the_real_paths_decide(stage, model, tmp_path, move, yolo, answer):
    write(tmp_path, {"outside": "private\n"})
    write(stage.project, {".teatro/policy.json": '{"secretPaths": ["vault"]}'})
    (stage.project / "door").symlink_to(tmp_path / "outside")
    (stage.project / "blocked").symlink_to("vault")
    model.play(move, "Done.")
    seen = run(stage, yolo=yolo)
    assert (count(seen, e.CallOffered), count(seen, e.CallReturned)) == (1, 1)
    assert not any(isinstance(event, events.ToolStarted) and not event.errand for event in seen)
    assert answer in model.requests[-1].results[0] and "private\n" not in model.requests[-1].results[0]
    assert (tmp_path / "outside").read_text() == "private\n"


def test_a_returned_call_runs_once_it_is_approved(stage, model, tmp_path):
    write(tmp_path, {"outside": "far away\n"})
    (stage.project / "door").symlink_to(tmp_path / "outside")
    model.play(call("read_file", path="door"), "Done.")
    with stage.client() as client:
        session = client.start("go ahead", on="pair")
        session.approve(next(event for event in session if isinstance(event, events.DecisionRequired)))
        assert session.result().status == "done"
    assert "far away" in model.requests[-1].results[0]


def test_a_hook_refuses_a_call_before_it_is_offered(stage, model):
    write(
        stage.project,
        {"deny": '{"decision": "deny"}', ".teatro/config.json": '{"hooks": {"beforeTool": ["cat deny"]}}'},
    )
    model.play(Reply(calls=[edit("one")]), "Done.")
    seen = run(stage, yolo=True, trust=True)
    assert not count(seen, e.CallOffered) and "hook" in model.requests[-1].results[0]


def test_a_row_of_edits_goes_home_together_and_before_a_command_ends(stage, model, tmp_path):
    wait = "bash", {"command": f"until [ -e {tmp_path}/open ]; do sleep 0.02; done"}
    model.play(Reply(calls=[edit("one"), edit("two"), edit("three"), wait]), "Done.")
    with stage.client() as client:
        session = client.start("go ahead", on="pair", yolo=True)
        eventually(lambda: "ONE" in (stage.project / "a.txt").read_text())
        assert (stage.project / "a.txt").read_text().startswith("ONE\nTWO\nTHREE\n")
        (tmp_path / "open").touch()
        assert count(list(session), e.WorkerSynced) == 2


def test_an_edit_goes_home_while_the_next_one_waits_for_approval(stage, model, tmp_path):
    write(tmp_path, {"outside": "one\n"})
    (stage.project / "door").symlink_to(tmp_path / "outside")
    model.play(Reply(calls=[edit("one"), edit("one", "door")]), "Done.")
    with stage.client() as client:
        session = client.start("go ahead", on="pair", yolo=True)
        question = next(event for event in session if isinstance(event, events.DecisionRequired))
        eventually(lambda: "ONE" in (stage.project / "a.txt").read_text())
        session.deny(question)
        assert session.result().status == "done"
