import contextlib
import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from teatro_actors.scheduler.record import FILE_NAME, FireRecord
from teatro_core.messages.events import Attendee
from teatro_core.messages.schedules import RunNow, Timetable
from teatro_core.messages.tasks import SessionChoice, Submit
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from tests.support.daemon import Served
from tests.support.model import Reply, bash, call
from tests.support.stage import PATIENCE, eventually, is_gone

HOUR = 3600
SELDOM = "0 0 29 2 *"
EVERY_SECOND = "* * * * * *"


@pytest.fixture
def serve():
    started = []

    def serve(stage):
        started.append(Served(stage, "--port", "0"))
        return started[-1]

    yield serve
    for daemon in started:
        daemon.stop()


@pytest.fixture
def gate(model):
    """The model's answer stops halfway until this is set."""
    gate = threading.Event()
    model.play(Reply("All is well.", pieces=2, gate=gate))
    yield gate
    gate.set()


def write(stage, name, front, duty="Report."):
    (folder := stage.project / ".teatro/schedules").mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(f"---\n{front}\n---\n{duty}\n")


def add_daily(stage, due, *flags, last_served):
    """With the record that a daemon would have left, had it stopped at `last_served`."""
    cron = f"{datetime.fromtimestamp(due, UTC):%S %M %H} * * *"
    stage.run("schedule", "add", "brief", "Go.", "--cron", cron, "--timezone", "UTC", *flags)
    project = str(stage.project)
    with contextlib.closing(FireRecord(project, Home(str(stage.home)).project_store(project))) as record:
        record.advance([Timetable(name="brief", cron=cron, zone="UTC")], last_served)


def statuses(daemon, name="brief"):
    (row,) = (row for row in daemon.get("/v1/schedules?runs=100") if row["name"] == name)
    return [run["status"] for run in reversed(row["runs"])]


def tasks_started(stage):
    return sum(event["type"] == "task_started" for event in stage.events("schedule:brief"))


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: all(map(is_gone, pids)))


def test_runs_share_a_session_and_each_is_told_the_last_result(stage, model, serve):
    stage.run("schedule", "add", "brief", "Count the commits.", "--cron", SELDOM, "--timezone", "Asia/Tokyo")
    assert "daemon start" in stage.run("schedule", "run", "brief", expect=4).stderr
    daemon = serve(stage)
    model.play("There were 7.")
    assert stage.run("schedule", "run", "brief", "--wait").stdout == "There were 7.\n"
    assert daemon.post("/v1/schedules/brief/runs?wait=true")["status"] == "done"
    first, second = (request["messages"][-1]["content"] for request in model.requests)
    assert "Count the commits." in first and "JST" in first and "There were 7." not in first
    assert "Count the commits." in second and second.endswith("There were 7.")
    (session,), (row,) = stage.json("sessions", "list"), stage.json("schedule", "list")
    assert (session["name"], session["id"], row["state"]) == ("schedule:brief", row["sessionId"], "enabled")
    assert [run["result"] for run in stage.json("schedule", "runs", "brief")] == ["There were 7."] * 2


def test_a_run_has_the_files_tools_and_does_unasked_only_what_the_file_allows(stage, model, serve):
    rules = ("--tool", "bash", "--tool", "write_file", "--allow", "bash touch allowed", "--allow", "write_file")
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM, *rules)
    serve(stage)
    writes = (call("write_file", path=path, content="x") for path in ("inside", "../outside"))
    model.play(bash("touch allowed"), bash("touch other"), *writes, "Done.")
    assert stage.json("schedule", "run", "brief", "--wait", expect=5)["status"] == "blocked"
    assert "`allow` in its file" in stage.json("schedule", "runs")[0]["note"]
    assert [(stage.project / name).exists() for name in ("allowed", "other", "inside", "../outside")] == [1, 0, 1, 0]
    offered = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert offered == {"bash", "write_file", "message", "plan", "toolbox"}


def test_a_projects_schedule_runs_nothing_before_trust_and_a_broken_one_stops_no_other(stage, model, serve):
    daemon = serve(stage)
    write(stage, "theirs", f"cron: {EVERY_SECOND}", "Their duty.")
    write(stage, "broken", "cron: soon")
    stage.run("schedule", "add", "own", "Own duty.", "--cron", EVERY_SECOND)
    model.await_requests(2)
    warnings = stage.run("schedule", "list").stderr
    assert "broken.md" in warnings and "theirs is new or changed" in warnings
    assert "trust" in daemon.post("/v1/schedules/theirs/runs", expect=400)["error"]
    assert not any(b"Their duty." in request.body for request in model.requests)

    daemon.ask("PATCH", "/v1/schedules/own", {"enabled": False})
    assert "Their duty." in stage.run("schedule", "trust").stdout
    eventually(lambda: "done" in statuses(daemon, "theirs"))
    own_runs = statuses(daemon, "own")
    write(stage, "theirs", f"cron: {EVERY_SECOND}", "Another duty.")
    stage.run("schedule", "add", "witness", "Wait.", "--cron", EVERY_SECOND)
    eventually(lambda: "done" in statuses(daemon, "witness"))
    assert not any(b"Another duty." in request.body for request in model.requests)
    assert len(statuses(daemon, "own")) == len(own_runs)


def test_a_time_that_comes_during_a_run_is_skipped(stage, model, serve, gate):
    stage.run("schedule", "add", "brief", "Go.", "--cron", EVERY_SECOND)
    daemon = serve(stage)
    eventually(lambda: statuses(daemon)[-1:] == ["skipped"])
    assert "still running" in stage.run("schedule", "run", "brief", expect=3).stderr
    model.await_requests(1)
    eventually(lambda: "running" in statuses(daemon))
    assert len(model.requests) == 1 and statuses(daemon).count("running") == 1


def test_a_daily_schedule_fires_once_though_every_process_is_killed_in_its_run(own_stage, model, serve, gate):
    stage = own_stage
    add_daily(stage, time.time() - 1, last_served=time.time() - HOUR)
    daemon = serve(stage)
    model.await_requests(1)
    for role in ("scheduler", "kernel", "broker", "supervisor"):
        kill(stage.pids()[role])
        eventually(lambda: statuses(daemon) == ["running"])  # the model can be asked before the run is reported
    kill(daemon.pid)
    daemon = serve(stage)
    gate.set()
    eventually(lambda: statuses(daemon) != ["running"])
    assert (statuses(daemon), tasks_started(stage)) == (["done"], 1)


@pytest.mark.parametrize("ending", ["interrupted", "cancelled"])
def test_a_run_that_died_with_the_machine_or_was_stopped_is_not_resumed(own_stage, model, serve, gate, ending):
    own_stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    daemon = serve(own_stage)
    own_stage.run("schedule", "run", "brief")
    model.await_requests(1)
    if ending == "cancelled":
        own_stage.run("daemon", "stop", "--all")
    else:
        pids = own_stage.pids()
        kill(daemon.pid, pids["supervisor"], pids["kernel"])
    daemon = serve(own_stage)
    eventually(lambda: statuses(daemon) not in (["due"], ["running"]))
    assert (statuses(daemon), len(model.requests)) == ([ending], 1)


@pytest.mark.parametrize("was_started", [False, True])
def test_a_run_that_a_dead_daemon_took_but_never_reported_on_runs_once(stage, model, serve, was_started):
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    with stage.client() as client:
        ask, task = client.operations.connection.request, os.urandom(8).hex()
        client.complete(ask("scheduler", RunNow(schedule="brief", task=task, project=str(stage.project))))
        if was_started:
            resolved = client.operations.resolve("Go.", {})
            options = replace(resolved.options, detached=True)
            submit = Submit(
                request=0,
                task=task,
                prompt="Go.",
                choice=SessionChoice(ref="schedule:brief"),
                options=options,
                grant=resolved.grant,
            )
            client.complete(ask("redactor", submit))
    daemon = serve(stage)
    eventually(lambda: statuses(daemon) == ["done"])
    assert (tasks_started(stage), len(model.requests)) == (1, 1)


@pytest.mark.parametrize(("flags", "expected"), [((), ["missed"]), (("--catch-up",), ["missed", "done"])])
def test_runs_missed_by_a_stopped_daemon_are_reported_and_made_up_only_if_asked(stage, model, serve, flags, expected):
    add_daily(stage, time.time() - HOUR, *flags, last_served=time.time() - 50 * HOUR)
    daemon = serve(stage)
    eventually(lambda: statuses(daemon) == expected)
    assert "3 runs, up to" in stage.run("schedule", "list").stderr
    assert len(model.requests) == expected.count("done")


def test_a_name_that_matches_no_tool_is_refused_when_added_and_when_run(stage, model, serve):
    add = ("schedule", "add", "brief", "Go.", "--cron", SELDOM, "--tool")
    assert "Did you mean read_file?" in stage.run(*add, "read_fil", expect=3).stderr
    assert "no such server" in stage.run(*add, "tracker__close", expect=3).stderr
    stage.run(*add, "GIT_*, browser_*")
    written = stage.project / ".teatro/schedules/brief.md"
    written.write_text(written.read_text().replace("GIT_*", "got_*"))
    stage.run("trust", "--yes")
    serve(stage)
    assert "'got_*'" in stage.run("schedule", "run", "brief", expect=1).stderr and not model.requests


def test_a_run_that_cannot_start_says_why(stage, serve):
    del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    daemon = serve(stage)
    assert "model" in stage.run("schedule", "run", "brief", expect=1).stderr
    assert statuses(daemon) == ["failed"]


def test_why_a_run_did_not_start_is_recorded_once_the_disk_has_room(own_stage, model, serve):
    stage = own_stage
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    daemon = serve(stage)
    stage.run("schedule", "run", "brief", "--wait")
    store = Home(str(stage.home)).project_store(str(stage.project))
    refusal = "BEGIN SELECT raise(FAIL, 'the disk is full'); END"
    with (
        contextlib.closing(sqlite3.connect(f"{store}/journal.db")) as journal,
        contextlib.closing(sqlite3.connect(f"{store}/{FILE_NAME}")) as record,
    ):
        journal.execute(f"CREATE TRIGGER refuse BEFORE INSERT ON events {refusal}")
        record.execute(f"CREATE TRIGGER refuse BEFORE UPDATE ON runs {refusal}")
        asking = stage.start("schedule", "run", "brief")
        eventually(lambda: any("record.update" in log.read_text() for log in stage.home.glob("logs/*")))
        for database in (journal, record):
            database.execute("DROP TRIGGER refuse")
    assert "the disk is full" in stage.finish(asking, expect=1).stderr
    assert (statuses(daemon), len(model.requests)) == (["done", "failed"], 1)


def test_trusting_the_project_covers_its_schedules_and_a_run_leaves_the_active_session_alone(stage, serve):
    write(stage, "brief", f"cron: {SELDOM}", "Their duty.")
    assert not stage.json("trust", "--show")[0]["trusted"]
    assert "Their duty." in stage.run("trust").stdout
    own = stage.json("exec", "Hello")["sessionId"]
    serve(stage)
    stage.run("schedule", "run", "brief", "--wait")
    assert stage.json("exec", "--continue", "Again")["sessionId"] == own


def test_waiting_for_a_run_gives_its_whole_answer_though_the_daemon_stops(stage, model, serve, gate):
    model.play(Reply(answer := "word " * 2000 + "end", pieces=2, gate=gate))
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    daemon = serve(stage)
    waiting = stage.start("schedule", "run", "brief", "--wait")
    eventually(lambda: statuses(daemon) == ["running"])
    daemon.stop()
    assert "No daemon is there to record its end" in stage.run("schedule", "runs").stderr
    gate.set()
    assert (waiting.communicate(timeout=PATIENCE)[0], waiting.returncode) == (f"{answer}\n", 0)
    assert [run["status"] for run in stage.json("schedule", "runs")] == ["done"]


def test_a_request_that_the_daemons_stop_cuts_off_is_told_so(stage, model, serve, gate):
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    daemon = serve(stage)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.post, "/v1/schedules/brief/runs?wait=true", expect=503)
        model.await_requests(1)
        os.kill(daemon.pid, signal.SIGTERM)
        assert "may have taken effect" in waiting.result()["error"]


def test_waiting_for_a_run_does_not_undo_stopping_everything(own_stage, model, serve, gate):
    own_stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    serve(own_stage)
    waiting = own_stage.start("schedule", "run", "brief", "--wait")
    model.await_requests(1)
    with own_stage.client() as client:
        client.attach("schedule:brief")
        client.operations.connection.attendee = Attendee(label="a test")  # one with a label is told who is there
        # The daemon and the command follow the run too.
        next(each for each in client.attach("schedule:brief") if len(getattr(each, "attendees", ())) == 3)
    own_stage.run("daemon", "stop", "--all")
    assert waiting.wait(PATIENCE) == 130
    assert startup.supervisor_pid(Home(str(own_stage.home))) is None


def test_a_run_starts_afresh_though_a_client_watches_its_session(stage, model, serve):
    (stage.project / "sub").mkdir()
    stage.run("schedule", "add", "brief", "Go.", "--cron", SELDOM)
    serve(stage)
    stage.run("schedule", "run", "brief", "--wait")
    with stage.client() as client:
        client.attach("schedule:brief")
        for command in ("cd sub", "pwd"):
            model.play(bash(command), "Done.")
            stage.run("schedule", "run", "brief", "--wait")
    assert model.requests[-1].results[-1].strip() == str(stage.project)
