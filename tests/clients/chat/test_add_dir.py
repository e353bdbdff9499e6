"""`/add-dir` in a real terminal."""

import shutil

from tests.support.model import call
from tests.support.repository import commit, git, start_repository


def test_a_folder_is_added_between_two_messages(chat, stage, model):
    start_repository(stage)
    (other := stage.project.parent / "other").mkdir()
    git(other, "init", "-qb", "main")
    commit(other, {"part/a.txt": "inside\n", "b.txt": "beside\n"})
    (other / "b.txt").write_text("not added\n")
    terminal = chat("teatro chat --yolo first")
    terminal.await_text("Done.")
    earlier = model.requests[0]["messages"]
    terminal.send("/add-dir ~")
    terminal.await_text("Cannot add")
    terminal.send("/add-dir ../other/part")
    terminal.await_text("Added ")
    model.play(call("bash", command=f"echo edited > {other}/part/a.txt"), "Changed.")
    terminal.send("second")
    terminal.await_text("Changed.")
    assert f"{other}/part" in str(model.requests[0]["messages"][-1])
    assert model.requests[0]["messages"][: len(earlier)] == earlier
    terminal.send("/diff")
    assert "not added" not in terminal.await_text("+ edited")
    terminal.send("/undo")
    terminal.await_text("Undid")
    assert (other / "part/a.txt").read_text() == "inside\n"
    shutil.rmtree(other)
    terminal.send("/add-dir")
    terminal.await_text("No folder is added")
