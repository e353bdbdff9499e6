"""No edit is lost or undone when an exchange of files is cut short, repeated or overtaken."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path

import pytest

from teatro import events
from teatro_actors.dispatcher.exchange import Exchange
from teatro_actors.dispatcher.pool import Pool
from teatro_actors.executor.worker.copies import Copies
from teatro_core.messages import workers as w
from teatro_core.messages.broker import WorkerInfo, Workers
from teatro_core.messages.hosts import Site, Sync, Synced
from teatro_core.messages.tasks import Grant, GrantHandle, TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.running_task import RunningTask
from tests.support.model import Reply, bash, call
from tests.support.repository import write
from tests.support.stage import eventually, is_gone

TASK = RunningTask(
    GrantHandle(task="t", project="/p", stamp=""),
    TaskOptions(project="/p", folder="/p", models=()),
    Grant(environment={}, credentials={}),
    {},
)


@contextlib.contextmanager
def second_command_overtaking(stage, model, tmp_path, label, first, second):
    """The block runs while the first command's changes wait at a frozen executor, and the second has ended."""
    executor, mark = stage.pids()["executor"], tmp_path / "overtaken"

    def freeze(request):
        os.kill(executor, signal.SIGSTOP)
        return Reply(calls=[("bash", {"command": line}) for line in (first, second, f"sleep 0.2; touch {mark}")])

    model.play(freeze, "Done.")
    try:
        process = stage.start("--on", label, "--yolo", "go ahead")
        eventually(mark.exists)
        yield
    finally:
        os.kill(executor, signal.SIGCONT)
    assert "conflict" not in stage.finish(process).stderr


def test_an_absolute_link_into_the_project_leads_into_the_copy_and_can_be_removed(stage, model):
    write(stage.project, {"src/a.txt": "old\n"})
    for name in ("link", "twin"):
        (stage.project / name).symlink_to(stage.project / "src")
    model.play(bash("echo new > src/a.txt; cat link/a.txt; rm twin"), "Done.")
    stage.run("--on", "pair", "--yolo", "go ahead")
    assert model.requests[-1].results[0].endswith("new\n") and not (stage.project / "twin").is_symlink()
    assert (stage.project / "link").readlink() == stage.project / "src"


def test_a_round_that_the_redactor_did_not_finish_undoes_no_later_edit(stage, model, tmp_path):
    first, second = (
        "touch scratch; echo trial > old.txt; echo 1 > a.txt",
        "rm scratch; echo old > old.txt; echo 2 > a.txt",
    )
    redactor = stage.pids()["redactor"]
    with second_command_overtaking(stage, model, tmp_path, "pair", first, second):
        os.kill(redactor, signal.SIGKILL)
    assert [(stage.project / name).read_text() for name in ("old.txt", "a.txt")] == ["old\n", "2\n"]
    assert not (stage.project / "scratch").exists()


def test_on_a_shared_disk_an_earlier_state_is_not_written_back(stage, model, fleet, tmp_path):
    fleet.add("--label", "own", "--root", stage.project)
    before = sorted(os.listdir(stage.project))
    with second_command_overtaking(
        stage, model, tmp_path, "own", "touch scratch; echo trial > old.txt", "rm scratch; echo old > old.txt"
    ):
        pass
    assert (stage.project / "old.txt").read_text() == "old\n" and sorted(os.listdir(stage.project)) == before


def test_what_a_job_writes_between_two_tasks_comes_home(stage, model, tmp_path):
    job = f"until [ -e {tmp_path}/open ]; do sleep 0.02; done; echo job | tee made old.txt; touch {tmp_path}/done"
    model.play(call("bash", command=job, background=True), "Started.")
    with stage.client() as client:
        session = client.start("start it", on="pair", yolo=True)
        assert session.result().status == "done"
        (tmp_path / "open").touch()
        eventually((tmp_path / "done").exists)
        write(stage.project, {"old.txt": "mine\n"})
        model.play(lambda request: "Done." if request["messages"][-1]["role"] == "tool" else bash("cat made old.txt"))
        seen = list(client.start("look at it", session=session.id))
    assert model.requests[-1].results[-1].split()[:2] == ["job", "mine"]
    assert [(stage.project / name).read_text() for name in ("made", "old.txt")] == ["job\n", "mine\n"]
    assert any(isinstance(event, events.SystemNotice) and "conflict" in event.text for event in seen)
    assert [path.read_text() for path in stage.home.glob(f"projects/*/kept/{seen[-1].task}/old.txt")] == ["job\n"]


def test_what_a_job_writes_outlasts_its_chat_other_sessions_and_a_restart(stage, model, fleet, tmp_path):
    worker = fleet.add("--label", "late")

    def leave_behind(name):
        job = f"until [ -e {tmp_path}/{name} ]; do sleep 0.02; done; echo job > {name}; sleep 600"
        model.play(call("bash", command=job, background=True), "Started.")
        with stage.client() as client:
            session = client.start("start it", on="late", yolo=True)
            (told,) = [each.text for each in session if "What a job writes" in getattr(each, "text", "")]
            (tmp_path / name).touch()
            eventually((path := Path(told.partition("stays in ")[2].partition(" until")[0], name)).exists)
            eventually(path.read_text)
        return session.id, path

    first, _ = leave_behind("first")
    _, second = leave_behind("second")
    model.play("Done.")
    stage.run("--session", first, "go on")
    assert (stage.project / "first").read_text() == "job\n"
    worker.kill()
    worker.wait()
    fleet.add("--label", "restarted", HOME=str(worker.home))
    stage.run("--on", "restarted", "go ahead")
    assert second.read_text() == "job\n" and not (stage.project / "second").exists()


def test_changes_that_a_full_disk_kept_from_coming_home_outlast_other_sessions(stage, model, fleet, tmp_path):
    fleet.add("--label", "full")
    last = f"echo last > last.txt; touch {tmp_path}/written; until [ -e {tmp_path}/open ]; do sleep 0.02; done"
    model.play(bash("echo first > first.txt"), bash(last), "Done.")
    process = stage.start("--on", "full", "--yolo", "--session", "cut", "go ahead")
    eventually(lambda: (tmp_path / "written").exists() and (stage.project / "first.txt").exists())
    store = Home(str(stage.home)).project_store(str(stage.project))
    with contextlib.closing(sqlite3.connect(f"{store}/journal.db")) as journal:
        journal.execute("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT raise(FAIL, 'no room'); END")
        (tmp_path / "open").touch()
        told = stage.finish(process, expect=1).stderr
        journal.execute("DROP TRIGGER refuse")
    kept = Path(told.partition("it keeps them in ")[2].partition(" for this session")[0], "last.txt")
    model.play("Done.")
    stage.run("--on", "full", "--session", "other", "use the worker")
    assert kept.read_text() == "last\n" and not (stage.project / "last.txt").exists()
    stage.run("--session", "cut", "go on")
    assert (stage.project / "last.txt").read_text() == "last\n"


def test_a_session_that_goes_on_at_once_after_a_crash_gets_its_last_changes(stage, model, fleet, tmp_path):
    model.play(bash(f"echo last > last.txt; touch {tmp_path}/written; sleep 600"))
    stage.run("--on", "pair", "--yolo", "--detach", "--session", "cut", "go ahead")
    eventually((tmp_path / "written").exists)
    pids = stage.pids()
    os.kill(pids["supervisor"], signal.SIGKILL)
    eventually(lambda: is_gone(pids["broker"]))
    eventually(lambda: len(stage.json("workers")) == 2)
    model.play("Done.")
    stage.run("--session", "cut", "go on")
    assert (stage.project / "last.txt").read_text() == "last\n"


def test_a_snapshot_in_mid_task_leaves_what_a_job_wrote_since_the_files_were_read(tmp_path):
    copy = Copies(str(tmp_path), "", os.environ).for_session("s", "/project", False, "", ())
    root = tmp_path / "0" / "project"
    write(root, {"log": "1\n", "a.txt": "from home\n"})
    at_home = copy.scan()
    write(root, {"a.txt": "old\n"})
    state = copy.scan()
    write(root, {"log": "1\n2\n"})
    copy.take_snapshot(at_home, b"", state)
    assert [(root / name).read_text() for name in ("log", "a.txt")] == ["1\n2\n", "from home\n"]
    assert [change.path for change in copy.changes(copy.scan())[0]] == [b"log"]


@pytest.mark.parametrize(("held", "rounds"), [((), [[b"a"], [b"b"], [b"c"]]), ((b"b",), [[b"a"], [b"b"]])])
def test_changes_that_fill_a_message_take_more_rounds_while_those_get_on(tmp_path, monkeypatch, held, rounds):
    monkeypatch.setattr("teatro_actors.executor.worker.copies.MAX_PATCH_SIZE", 10)
    copy = Copies(str(tmp_path), "", os.environ).for_session("s", "/project", False, "", ())
    copy.base = copy.scan()
    write(Path(copy.root), dict.fromkeys("abc", "six b\n"))
    exchange, merged = Exchange(Sync(session="s", task="t", mark=1, worker="w", collect=True), "w", TASK, False), []
    while exchange.outcome is None:
        step = {"task": "t", "round": exchange.asking.round}
        changes, left_out, trouble, has_more = copy.changes(state := copy.scan())
        found = w.Gathered(**step, state=state, changes=changes, left_out=left_out, trouble=trouble, has_more=has_more)
        exchange.take("w", found)
        merged.append([change.path for change in exchange.asking.changes])
        exchange.take("executor", w.Merged(**step, held=tuple({*held} & {*merged[-1]})))
        copy.settle(state, exchange.asking.held)
        exchange.take("w", w.Settled(**step))
    assert merged == rounds and bool(exchange.outcome.trouble) == copy.has_unsent == bool(held)


def test_a_worker_prunes_an_old_store_unless_it_is_in_use_or_holds_work(tmp_path):
    copies, home = Copies(str(tmp_path), "", os.environ), Home(str(tmp_path / "home"))
    made = {name: copies.for_session(name, f"/{name}", False, "", ()) for name in ("idle", "open", "unsent", "new")}
    made["unsent"].has_unsent = True
    for name in ("idle", "open", "unsent"):
        made[name].store.created = 0
    for name in ("idle", "unsent", "new"):
        copies.release(name)

    def pruned():
        folders = copies.prune((), home)
        return [name for name, copy in made.items() if {copy.store.folder, os.path.dirname(copy.root)} <= set(folders)]

    assert pruned() == ["idle"]
    made["unsent"].last_used = 0
    assert pruned() == ["unsent"]


def test_a_request_that_crossed_its_answer_does_not_reset_the_copy_under_a_call():
    sent, name = [], "worker:1"
    held = {"t": TASK}
    pool = Pool(held, lambda *each: sent.append(each), lambda _, parcel: sent.append(("executor", parcel)), None)
    pool.update(Workers(workers=(WorkerInfo(name=name, labels=("x",), capacity=1),), complete=True))
    pool.sync(request := Sync(session="s", task="t", mark=1, worker="", place=True, label="x"))
    step = {"task": "t", "round": w.from_parcel(sent[-1][1]).round}
    pool.take(name, w.to_parcel(w.Gathered(**step, trees=())))
    pool.take("executor", w.to_parcel(w.Merged(**step, tree="tree")))
    pool.take(name, w.to_parcel(w.Settled(**step, site=Site(worker="", machine="", project="/w", folder="/w"))))
    answer = sent[-1]
    assert isinstance(answer[1], Synced) and answer[1].site
    sent.clear()
    pool.sync(request)
    assert sent == [answer]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_request_that_crossed_a_crash_does_not_reset_the_copy_either(is_listed):
    sent, name = [], "worker:1"
    pool = Pool({"t": TASK}, lambda *each: sent.append(each), lambda _, parcel: sent.append(("executor", parcel)), None)
    listed = Workers(workers=(WorkerInfo(name=name, labels=("x",), capacity=1, admitted=1),), complete=False)
    if is_listed:
        pool.update(listed)
    pool.sync(Sync(session="s", task="t", mark=1, worker="", place=True, label="x"))
    asked = sent[-1:]
    pool.locate("t", name)
    sent.clear()
    pool.update(listed)
    for _, parcel in asked:
        pool.take(name, w.to_parcel(w.Gathered(task="t", round=w.from_parcel(parcel).round, trees=())))
    assert [w.from_parcel(parcel) for _, parcel in sent] == ([] if is_listed else [w.StatusRequest()])
