"""A deleted session leaves none of its words and no copy of its files in Teatro's home."""

import os

from prompt_toolkit.history import FileHistory

from teatro_core.messages import schedules as s
from teatro_core.runtime.home import Home
from teatro_lib.browser.findings import QaRun
from teatro_lib.browser.runs import Runs
from tests.support.model import bash, call
from tests.support.repository import start_repository, write


def files_with(stage, word):
    paths = (path for path in (stage.home / "projects").rglob("*") if path.is_file())
    return sorted(path.parent.name if len(path.name) > 14 else path.name for path in paths if word in path.read_bytes())


def test_a_deleted_session_leaves_nothing_and_the_others_keep_theirs(stage, model):
    project, word, kept = start_repository(stage), os.urandom(8).hex(), os.urandom(8).hex()
    home = Home(str(stage.home))
    store = home.project_store(str(project))
    with stage.client() as client:

        def work(text):
            """Leaves `text` in a message, a command, a checkpoint, a replaced file, a schedule's run and a QA run."""
            write(project, {"notes.txt": f"old {text}\n"})
            steps = call("read_file", path="notes.txt"), call("write_file", path="notes.txt", content="new\n")
            model.play(*steps, bash(f"touch {text} && rm {text}"), f"Done with {text}.")
            session = client.start(f"see to\n{text}", yolo=True, rejoin=False)
            assert session.result().status == "done"
            session.leave()
            (task,), where = session.feed.ends, {"project": str(project)}
            for request in (
                s.RunNow(schedule="nightly", task=task, **where),
                s.ReportRun(task=task, status="done", result=text, **where),
            ):
                client.complete(client.operations.connection.request("scheduler", request))
            FileHistory(f"{store}/history").store_string(f"see to\n{text}")
            runs = Runs(home, str(project))
            runs.update(run := runs.new_id(), lambda _: QaRun(run, text, 0, owner=f"{project}#{session.id}"))
            return session.id

        doomed, other = work(word), work(kept)
        before = files_with(stage, kept.encode())
        assert {"audit", "replaced", "history", "run.json"} <= set(before)
        stage.run("sessions", "delete", doomed)
        assert files_with(stage, word.encode()) == []
    assert {name.removesuffix("-wal") for name in files_with(stage, kept.encode())} == {
        name.removesuffix("-wal") for name in before
    }
    (line,) = stage.json("audit", "--session", doomed)
    assert (line["tool"], line["action"]) == ("delete_session", "lines removed: 3")
    assert len(stage.json("audit", "--session", other)) == 3
    stage.run("undo")
    assert (project / "notes.txt").read_text() == f"old {kept}\n"


def test_a_subagents_copies_go_too_and_a_fork_keeps_what_it_can_recall(stage, model):
    project, word = start_repository(stage), os.urandom(8).hex()
    write(project, {"notes.txt": f"old {word}\n"})

    def first(request):
        is_subagent = "remove the notes" in request["messages"][-1]["content"]
        return bash("rm other.txt") if is_subagent else call("subagent_general", query="remove the notes")

    model.play(first, "Done.")
    write(project, {"other.txt": word})
    stage.run("--yolo", "have it done")
    assert not (project / "other.txt").exists() and files_with(stage, word.encode())
    stage.run("sessions", "delete", 1)
    assert files_with(stage, word.encode()) == []

    model.play(call("delete_file", path="notes.txt"), "Done.")
    original = stage.json("--yolo", "delete them")["sessionId"]
    fork = stage.json("sessions", "fork", original)["id"]
    stage.run("sessions", "delete", original)
    assert "replaced" in files_with(stage, word.encode())
    stage.run("sessions", "delete", fork)
    assert files_with(stage, word.encode()) == []
