"""The file tools in whole tasks: what the model still sees, and a project that goes away."""

import shutil

import pytest

from tests.support.model import Reply, bash, call


def write(name):
    return "write_file", {"path": name, "content": "new\n"}


def read(name):
    return "read_file", {"path": name}


def contents(stage, *names):
    return [(stage.project / name).read_text()[:4] for name in names]


def test_a_read_that_compaction_dropped_does_not_allow_a_replacement(stage, model):
    (stage.project / "large").write_text("old\n" + "some words here\n" * 1500)
    (stage.project / "small").write_text("old\n")
    edit = call("edit_file", path="large", edits=[{"find": "old\n", "replace": "old\n\n"}])
    with stage.client() as client:
        model.play(Reply(calls=[read("large")]), edit, Reply(calls=[read("small")]), "Read.")
        client.run("read them", yolo=True, session="work")
        client.compact("work")
        model.play(Reply(calls=[write("large"), write("small")]), "Done.")
        client.run("replace them", yolo=True, session="work")
        assert b"some words" not in model.requests[0].body
        assert contents(stage, "large", "small") == ["old\n", "new\n"]
        assert "not in your context" in model.requests[-1].results[-2]
        model.play(Reply(calls=[read("large")]), Reply(calls=[write("large")]), "Done.")
        client.run("read it again first", yolo=True, session="work")
    assert contents(stage, "large") == ["new\n"]


def test_only_a_read_whose_result_the_model_has_had_counts(stage, model):
    for name in ("by_program", "same_reply", "forked"):
        (stage.project / name).write_text("old\n")
    with stage.client() as client:
        client.call(*read("by_program"), session="work")
        own = ("write_file", {"path": "own", "content": "first\n"})
        calls = [write("by_program"), read("same_reply"), write("same_reply"), own, write("own"), read("forked")]
        model.play(Reply(calls=calls), "Done.")
        task = client.start("replace them", yolo=True, session="work")
        task.result()
        fork = client.fork("work", before_task=task.task)
        model.play(Reply(calls=[write("forked")]), "Done.")
        client.run("replace it", yolo=True, session=fork.id)
        assert contents(stage, "by_program", "same_reply", "forked", "own") == ["old\n", "old\n", "old\n", "new\n"]
        client.call(*write("by_program"), yolo=True, session="work")
    assert contents(stage, "by_program") == ["new\n"]


@pytest.mark.parametrize(
    ("change", "move", "reason"),
    [
        ("rename", call("write_file", path="src/a", content="x"), "renamed or deleted"),
        ("delete", call("plan", goal="Go on", phases=[]), "renamed or deleted"),
        ("replace", bash("touch a"), "replaced by another"),
    ],
)
def test_a_task_stops_when_its_folder_goes(stage, model, change, move, reason):
    def next_move(request):
        if change == "rename":
            stage.project.rename(stage.project.with_name("moved"))
        else:
            shutil.rmtree(stage.project)
        if change == "replace":
            stage.project.mkdir()
        return move

    model.play(next_move, "Done.")
    result = stage.run("--yolo", "go on with it", expect=1)
    assert f"{stage.project} was {reason}" in result.stderr and len(model.requests) == 1
    assert not list(stage.project.iterdir()) if change == "replace" else not stage.project.exists()


def test_a_write_that_is_already_under_way_does_not_make_the_project_anew(tools):
    tools.project.rmdir()
    assert "renamed or deleted" in tools.refusal("write_file", path="src/a", content="x")
    assert not tools.project.exists()


def test_a_read_that_is_masked_does_not_allow_a_replacement(stage, model):
    """The third read, which is cut short, makes compaction take the first two for stale."""
    (stage.project / "large").write_text("old\n" + "some words\n" * 2500)
    reads = [call("read_file", path="large", **span) for span in ({"limit": 1500}, {"offset": 1501}, {})]
    filler = [bash(f"printf '%020000d' {number}") for number in range(4)]
    model.play(*reads, *filler, Reply(calls=[write("large")]), "Done.")
    stage.run("--yolo", "--compact", "standard", "replace it")
    assert "Masked" in model.requests[-1].results[1]
    assert contents(stage, "large") == ["old\n"]
