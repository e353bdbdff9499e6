"""Each guarantee about crashes, with real kills."""

import contextlib
import fcntl
import itertools
import json
import os
import signal
import sqlite3
import sys
import threading
import time

import psutil
import pytest
from msgspec import msgpack
from msgspec.structs import replace

import teatro
from teatro_actors.kernel.runtime.session_manager import ADOPTION_SECONDS
from teatro_core.messages import requests
from teatro_core.messages.events import Attendee, InputQueued, WorkOffered
from teatro_core.messages.tasks import SessionChoice, Submit
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import supervisor_pid
from teatro_lib.audit import timestamp
from tests.support.model import Reply, bash, call
from tests.support.stage import eventually, is_gone, needs_fork, processes_with

ROLES = ["kernel", "redactor", "gateway", "executor", "broker", "supervisor"]
STEPS = 30


def kill(stage, role):
    pid = stage.pids()[role]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: is_gone(pid))


def ran(stage):
    return (stage.project / "ran").read_text().split()


def step(number):
    return bash(f'echo "${{PREFIX}}{number}" >> ran')


@pytest.mark.parametrize("spawn", ["", "1"], ids=["forked", "spawned"])
def test_a_task_outlives_each_process_in_turn_while_the_model_answers(own_stage, model, spawn):
    own_stage.env |= {"PREFIX": "n", "TEATRO_API_KEY": "key-" + os.urandom(8).hex(), "TEATRO_SPAWN": spawn}
    victims = {4 * (position + 1): role for position, role in enumerate(ROLES)}

    def move(request):
        if role := victims.pop(request.turn, None):
            kill(own_stage, role)
        return step(request.turn) if request.turn < STEPS else "Done."

    model.play(move)
    assert own_stage.run("--yolo", "take the steps").stdout == "Done.\n"
    assert victims == {}
    # A call sent to an executor that had just died is reported as unknown, and is not run.
    unknown = [f"n{n}" for n, result in enumerate(model.requests[-1].results) if "Outcome unknown" in result]
    assert ran(own_stage) == [f"n{n}" for n in range(STEPS) if f"n{n}" not in unknown]
    assert len(unknown) <= 2
    assert {request.headers["authorization"] for request in model.requests} == {
        f"Bearer {own_stage.env['TEATRO_API_KEY']}"
    }


@pytest.mark.parametrize("role", ROLES)
def test_a_command_that_runs_through_a_kill_is_not_run_again(own_stage, model, role):
    os.mkfifo(own_stage.project / "gate")
    slow = bash("echo slow >> ran; read line < gate; echo finished")
    model.play(*(slow if n == 15 else step(n) for n in range(STEPS)), "Done.")
    process = own_stage.start("--yolo", "--jsonl", "take the steps")
    with open(own_stage.project / "gate", "w") as gate:
        kill(own_stage, role)
        if role not in ("executor", "supervisor"):
            gate.close()
        events = [json.loads(line) for line in own_stage.finish(process).stdout.splitlines()]
    assert ran(own_stage) == ["slow" if n == 15 else str(n) for n in range(STEPS)]
    expected = "Outcome unknown" if role in ("executor", "supervisor") else "finished"
    assert model.requests[-1].results[15].startswith(expected)
    assert len(model.requests) == STEPS + 1
    assert [event for event in events if "seq" in event] == own_stage.events()


def test_a_detached_task_keeps_its_environment_folder_and_exports_through_restarts(own_stage, model):
    own_stage.env["COLOUR"] = "red"
    (own_stage.project / "sub").mkdir()
    gate = threading.Event()
    waiting = Reply("ab", [("bash", {"command": 'echo "$COLOUR $SHADE $(basename "$PWD")"'})], 2, gate)
    model.play(bash("cd sub; export SHADE=dark"), waiting, "Done.")
    own_stage.run("--yolo", "--detach", "show it")
    del own_stage.env["COLOUR"]
    model.await_requests(2)
    pids = own_stage.pids()
    for role in ("redactor", "executor", "broker", "kernel"):
        os.kill(pids[role], signal.SIGKILL)
    own_stage.run("sessions", "list")
    gate.set()
    assert own_stage.events()[-1]["status"] == "done"
    assert model.requests[-1].results[1] == "red dark sub\n"


def test_after_everything_is_killed_the_session_opens_whole_and_waits_to_be_asked(own_stage, model):
    marker = f"600.{os.getpid()}2"
    model.play(step(0), bash(f"echo slow >> ran; sleep {marker}"))
    process = own_stage.start("--yolo", "take the steps")
    eventually(lambda: any(p.name() == "sleep" for p in processes_with(marker)))
    supervisor = psutil.Process(own_stage.pids()["supervisor"])
    everyone = [psutil.Process(process.pid), supervisor, *supervisor.children()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for each in everyone:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(number)
    eventually(lambda: all(is_gone(each.pid) for each in everyone))
    model.play("Back.")
    assert own_stage.json("sessions", "current")["status"] == "interrupted"
    assert own_stage.events()[-1]["status"] == "interrupted"
    assert model.requests == []
    own_stage.run("--yolo", "--continue", "go on")
    assert "outcome is unknown" in model.requests[0].results[1]
    assert ran(own_stage) == ["0", "slow"]
    eventually(lambda: not processes_with(marker))


def test_a_new_kernel_answers_a_request_that_the_last_one_carried_out_and_does_not_act_again(own_stage, model):
    model.play(Reply("ab", pieces=2, gate=threading.Event()))
    with own_stage.client() as client:
        cancelled, steered = client.start("say it", session="cancelled"), client.start("say it")
        connection, doomed = client.operations.connection, client.fork(steered.id)
        project = str(own_stage.project)
        asked = [
            ("redactor", requests.Steer(text="be quick", project=project, session=str(steered.id))),
            ("kernel", requests.ForkSession(project=project, session=str(steered.id))),
            ("kernel", requests.DeleteSession(project=project, session=str(doomed.id))),
            ("kernel", requests.Cancel(project=project, session=str(cancelled.id))),
        ]

        def ask_all():
            connection._numbers = itertools.count(1000)  # a repeat has the number that it had before
            return [client.complete(connection.request(*each)).sessions[0].id for each in asked]

        answers = ask_all()
        client.start("say it again", session="cancelled")
        kill(own_stage, "kernel")
        assert ask_all() == answers
        assert sorted(info.status for info in client.sessions()) == ["done", "running", "running"]
        steered.cancel()
        assert [event.text for event in steered if isinstance(event, InputQueued)] == ["be quick"]


def test_a_new_kernel_neither_denies_a_move_nor_hands_work_over_twice(own_stage, model):
    model.play("Done.")
    moved = own_stage.project.with_name("moved")
    (moved / ".git").mkdir(parents=True)
    own_stage.run("say it")
    with teatro.Client(moved, own_stage.env) as sender, teatro.Client(moved, own_stage.env) as chat:
        connection = sender.operations.connection

        def ask(number, to, request):
            connection._numbers = itertools.count(number)
            return sender.complete(connection.request(to, replace(request, project=str(moved))))

        move = requests.MoveSessions(source=str(own_stage.project))
        work = requests.HandOver(text="first", sender="another", session="1")
        eventually(lambda: not sender.complete(sender.operations.live()))
        answer = ask(1000, "kernel", move)
        chat.operations.connection.attendee = Attendee(takes_work=True)
        session = chat.attach(1)
        ask(1001, "redactor", work)
        kill(own_stage, "kernel")
        assert ask(1000, "kernel", move) == answer and answer.sessions
        ask(1001, "redactor", work)  # The chat has yet to come back.
        offers = (event.text for event in session.events(forever=True) if isinstance(event, WorkOffered))
        assert next(offers) == "first"
        chat.complete(chat.operations.connection.catch_up(session.feed))
        chat.complete(chat.operations.connection.catch_up(session.feed))
        ask(1001, "redactor", work)
        ask(1002, "redactor", replace(work, text="second"))
        assert next(offers) == "second"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases on files")
@pytest.mark.parametrize("was_written", [False, True])
def test_a_kill_as_the_audit_line_is_written_leaves_exactly_one(own_stage, model, was_written):
    gate = threading.Event()
    model.play(step(0), Reply("ab", step(1).calls, 2, gate), step(2), "Done.")
    process = own_stage.start("--yolo", "take the steps")
    model.await_requests(2)
    kernel = own_stage.pids()["kernel"]
    (trail,) = own_stage.home.glob("projects/*/audit/*.jsonl")
    with open(trail) as held:  # The lease stops the kernel as it opens the file.
        fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        gate.set()
        eventually(lambda: fcntl.fcntl(held, fcntl.F_GETLEASE) == fcntl.F_UNLCK)
        if was_written:
            with contextlib.closing(sqlite3.connect(trail.parent.parent / "journal.db")) as journal:
                (last,) = journal.execute("SELECT body FROM events ORDER BY rowid DESC LIMIT 1").fetchone()
            started, line = msgpack.decode(last), json.loads(held.readlines()[-1])
            line |= {"call": started["callId"], "action": started["summary"], "time": timestamp(time.time())}
            trail.with_name("9999.jsonl").write_text(json.dumps(line, separators=(",", ":")) + "\n")
        os.kill(kernel, signal.SIGKILL)
        eventually(lambda: is_gone(kernel))
    own_stage.finish(process)
    assert sorted(line["action"][15] for line in own_stage.json("audit", "--tool", "bash")) == ran(own_stage)
    assert ran(own_stage) == ["0", "1", "2"]


def test_a_task_that_failed_for_want_of_a_journal_stays_failed(own_stage, model):
    gate = threading.Event()
    model.play(Reply("ab", step(0).calls, 2, gate), "Done.")
    process = own_stage.start("--yolo", "take the step")
    model.await_requests(1)
    pids = own_stage.pids()
    os.kill(pids["redactor"], signal.SIGSTOP)  # so it never hears that the task is over
    with contextlib.closing(sqlite3.connect(next(own_stage.home.glob("projects/*/journal.db")))) as journal:
        journal.execute("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'no room'); END")
        gate.set()
        assert "no room" in own_stage.finish(process, expect=1).stderr
        journal.execute("DROP TRIGGER refuse")
    for role in ("kernel", "redactor"):
        os.kill(pids[role], signal.SIGKILL)
    end = own_stage.events()[-1]
    assert (end["status"], end["error"].partition(".")[0]) == (
        "failed",
        "The journal could not be written during this task",
    )
    assert not (own_stage.project / "ran").exists()


def test_a_steer_that_the_journal_refuses_finds_its_task_ended(stage, model):
    model.play(Reply("ab", pieces=2, gate=(gate := threading.Event())))
    path = f"{Home(str(stage.home)).project_store(str(stage.project))}/journal.db"
    with stage.client() as client:
        session = client.start("say it")
        model.await_requests(1)
        with contextlib.closing(sqlite3.connect(path)) as journal:
            journal.execute("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'no room'); END")
            with pytest.raises(teatro.NotFoundError, match="ended before it could take this"):
                session.steer("and more")
            journal.execute("DROP TRIGGER refuse")
    gate.set()


def submission(client, choice, **changes):
    resolved = client.operations.resolve("say it", {})
    options, task = replace(resolved.options, detached=True), os.urandom(8).hex()
    return Submit(task=task, prompt="say it", choice=choice, options=options, grant=resolved.grant, **changes)


def test_a_start_that_was_refused_stays_refused_when_its_repeat_arrives(stage, model):
    with stage.client() as client:
        client.sessions()
        link = client.operations.connection.link
        submit = submission(client, SessionChoice(ref="later", must_exist=True), request=10**6)

        def answer():
            link.send("redactor", submit)
            eventually(link.has_message)
            return link.receive()[1]

        assert isinstance(refusal := answer(), requests.Failed)
        stage.run("--session", "later", "make the session")
        assert answer() == refusal
    assert len(model.requests) == 1


def test_a_client_that_follows_its_detached_task_from_the_start_lends_it_a_new_grant(own_stage, model):
    model.play(Reply("ab", pieces=2, gate=(gate := threading.Event())))
    with own_stage.client() as client:
        connection, submit = client.operations.connection, submission(client, SessionChoice(), request=0, follow=True)
        page = client.complete(connection.request("redactor", submit))
        os.kill(own_stage.pids()["supervisor"], signal.SIGKILL)
        gate.set()
        feed = connection.feeds[page.project, page.session]
        assert client.complete(client.operations.result(feed, submit.task)).status == "done"


def test_a_job_ends_with_its_session_even_if_word_of_that_is_lost(own_stage, model):
    marker = f"600.{os.getpid()}3"
    model.play(call("bash", command=f"sleep {marker}", background=True), "Done.")
    with own_stage.client() as client:
        session = client.start("start it", yolo=True)
        session.result()
        eventually(lambda: processes_with(marker))
        redactor = own_stage.pids()["redactor"]
        os.kill(redactor, signal.SIGSTOP)
        session.leave()
        os.kill(redactor, signal.SIGKILL)
        eventually(lambda: not processes_with(marker))


def test_a_kernel_crash_fails_a_memory_task(own_stage, model):
    model.play(Reply("ab", pieces=2, gate=threading.Event()))
    process = own_stage.start("--memory", "say it")
    model.await_requests(1)
    kill(own_stage, "kernel")
    assert "--memory" in own_stage.finish(process, expect=1).stderr


def test_a_task_is_cancelled_when_its_client_is_killed_but_not_when_it_is_suspended(stage, model):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    suspended = stage.start("--session", "suspended", "say it", start_new_session=False, process_group=0)
    model.await_requests(1)
    suspended.send_signal(signal.SIGTSTP)
    killed = stage.start("--session", "killed", "say it")
    model.await_requests(2)
    killed.kill()

    def statuses():
        with stage.client() as client:
            return {session.name: session.status for session in client.sessions()}

    eventually(lambda: statuses()["killed"] == "cancelled")
    assert statuses()["suspended"] == "running"
    gate.set()
    suspended.send_signal(signal.SIGCONT)
    assert stage.finish(suspended).stdout == "ab\n"


def test_a_suspended_client_keeps_its_task_through_a_restart_of_the_broker_and_the_kernel(own_stage, model):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    suspended = own_stage.start("say it", start_new_session=False, process_group=0)
    model.await_requests(1)
    suspended.send_signal(signal.SIGTSTP)
    eventually(lambda: psutil.Process(suspended.pid).status() == psutil.STATUS_STOPPED)
    with own_stage.client() as client:
        begun_by_another = client.start("say it")
        joined = own_stage.start("attach", "2", "--jsonl", start_new_session=False, process_group=0)
        joined.stdout.readline()
        joined.send_signal(signal.SIGTSTP)
        eventually(lambda: psutil.Process(joined.pid).status() == psutil.STATUS_STOPPED)
        begun_by_another.leave()
        kill(own_stage, "broker")
        kill(own_stage, "kernel")
        client.start("say it").leave()  # its five seconds end after the others'
        eventually(lambda: client.find(3).status == "cancelled")
        assert [client.find(1).status, client.find(2).status] == ["running", "running"]
    gate.set()
    for each in (suspended, joined):
        each.send_signal(signal.SIGCONT)
    assert own_stage.finish(suspended).stdout == "ab\n"
    own_stage.finish(joined)


def test_a_suspended_client_takes_its_task_up_again_long_after_the_supervisors_death(own_stage, model):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    suspended = own_stage.start("--jsonl", "say it", start_new_session=False, process_group=0)
    suspended.stdout.readline()  # A client that has not heard of its task's start would submit it again instead.
    model.await_requests(1)
    suspended.send_signal(signal.SIGTSTP)
    eventually(lambda: psutil.Process(suspended.pid).status() == psutil.STATUS_STOPPED)
    kill(own_stage, "supervisor")
    eventually(lambda: supervisor_pid(Home(str(own_stage.home))) is None)
    gate.set()
    with own_stage.client() as client:
        client.sessions()  # The next supervisor starts without the task's client.
        time.sleep(ADOPTION_SECONDS)  # Nothing announces the end of this time.
        redactor = own_stage.pids()["redactor"]
        os.kill(redactor, signal.SIGSTOP)  # The client then reaches the kernel ahead of the grant that it lends.
        suspended.send_signal(signal.SIGCONT)
        eventually(lambda: suspended.poll() is not None or client.complete(client.operations.live()))
        os.kill(redactor, signal.SIGCONT)
    assert json.loads(own_stage.finish(suspended).stdout.splitlines()[-1])["final"] == "ab"


def test_no_request_is_sent_while_the_redactor_is_down(own_stage, model):
    os.mkfifo(own_stage.project / "gate")
    model.play(bash("read line < gate; touch ended"), "Done.")
    process = own_stage.start("--yolo", "wait for it")
    with open(own_stage.project / "gate", "w"):
        redactor = own_stage.pids()["redactor"]
        os.kill(redactor, signal.SIGSTOP)
    eventually((own_stage.project / "ended").exists)
    assert own_stage.json("sessions", "current")["status"] == "running"
    assert len(model.requests) == 1
    os.kill(redactor, signal.SIGKILL)
    assert own_stage.finish(process).stdout == "Done.\n"


@needs_fork
def test_a_caller_whose_command_is_killed_says_so(stage, model):
    model.play(Reply("ab", pieces=2, gate=threading.Event()))
    caller = stage.start("say it")
    model.await_requests(1)
    *_, command, _ = psutil.Process(caller.pid).cmdline()  # the shell that waits in the caller's place names it
    os.kill(int(command), signal.SIGKILL)
    assert "was killed" in stage.finish(caller, expect=1).stderr
    stage.run("cancel", expect=None)
