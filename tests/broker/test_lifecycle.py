"""Starting, stopping, upgrading, and who gets in."""

import os
import shutil
import stat
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import psutil
import pytest
import zmq

import teatro
import teatro_core
from teatro_core.messages import requests
from teatro_core.messages.broker import MAX_MESSAGE_SIZE, PROTOCOL_VERSION, Hello
from teatro_core.messages.model import AskModel, Model, Prefix, UserEntry
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import read_token, supervisor_pid
from teatro_core.transport.link import TooLargeError, decode_envelope, seal
from tests.support.model import Reply, bash
from tests.support.stage import Stage, eventually, is_gone

ROOT = Path(teatro_core.__file__).parents[2]


def test_sixteen_first_commands_share_one_broker(own_stage, model, tmp_path):
    everyone = threading.Barrier(16, timeout=60)
    model.play(bash("basename $PWD"), lambda request: (everyone.wait(), request.results[0])[1])
    for number in range(16):
        (tmp_path / f"p{number}").mkdir()
    processes = [own_stage.start("--yolo", "name it", cwd=tmp_path / f"p{number}") for number in range(16)]
    assert [own_stage.finish(process).stdout for process in processes] == [f"p{number}\n" for number in range(16)]
    assert own_stage.log.count("started") == 1


def test_stop_cancels_tasks_and_returns_when_every_process_is_gone(own_stage, model):
    model.play(Reply("ab", pieces=2, gate=threading.Event()))
    running = own_stage.start("say it")
    model.await_requests(1)
    listed = {process["role"]: process["pid"] for process in own_stage.json("ps") if process["role"] != "client"}
    assert sorted(listed) == ["broker", "executor", "gateway", "kernel", "redactor", "supervisor"]
    assert len(set(listed.values())) == 6
    assert psutil.Process(listed["supervisor"]).num_threads() == 1
    own_stage.run("daemon", "stop", "--all")
    assert all(is_gone(pid) for role, pid in listed.items() if role != "supervisor")
    assert "stopped" in own_stage.finish(running, expect=130).stderr
    assert own_stage.json("ps") == []
    assert "supervisor" in own_stage.run("logs").stdout
    assert own_stage.json("sessions", "current")["status"] == "cancelled"
    assert len(model.requests) == 1


def test_everything_exits_when_idle_but_not_under_a_task(own_stage, model):
    own_stage.env["TEATRO_IDLE_SECONDS"] = "0.3"
    model.play(bash("sleep 2"), "Done.")
    own_stage.run("--yolo", "--detach", "take a while")
    eventually(lambda: supervisor_pid(Home(str(own_stage.home))) is None)
    assert own_stage.json("sessions", "current")["status"] == "done"


def test_the_supervisor_keeps_nothing_of_the_first_client(own_stage):
    own_stage.env["FIRST_CLIENT"] = "yes"
    own_stage.run("a private goal")
    for pid in own_stage.pids().values():
        process = psutil.Process(pid)
        assert not {"FIRST_CLIENT", "TEATRO_BASE_URL"} & process.environ().keys()
        assert "a private goal" not in process.cmdline()
        assert process.cwd() == "/"
    for path in (own_stage.home, own_stage.home / "run", own_stage.home / "run" / "token"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_home_too_deep_for_a_socket_path_works(tmp_path, model):
    (tmp_path / ("deep" * 30)).mkdir()
    stage = Stage(tmp_path / ("deep" * 30) / "user", tmp_path / "project", model)
    try:
        assert stage.run("say hi").stdout == "Done.\n"
    finally:
        stage.stop()
        shutil.rmtree(Home(str(stage.home)).sockets)


def test_a_project_cannot_shadow_teatros_modules(own_stage):
    (own_stage.project / "clients").mkdir()
    for name in ("json.py", "teatro.py", "msgspec.py", "clients/__init__.py"):
        (own_stage.project / name).write_text("raise SystemExit('imported from the project')")
    assert own_stage.run("say hi").stdout == "Done.\n"


def test_a_stale_broker_finishes_its_task_and_gives_way(own_stage, model, tmp_path):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    old = own_stage.start("old task")
    model.await_requests(1)
    old_supervisor = own_stage.pids()["supervisor"]
    shutil.copytree(ROOT / "broker" / "teatro_core", tmp_path / "upgrade" / "teatro_core")
    # The copy stands for a newer installation, and its supervisor must be started from it too.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "paths.pth").write_text("\n".join([str(tmp_path / "upgrade"), *filter(None, sys.path)]))
    command = [tmp_path / "venv/bin/python", "-c", "from teatro.cli.launcher.entry import main; main()", "new task"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=own_stage.project, env=own_stage.env, **pipes) as new:
        assert "Another version" in new.stderr.readline()
        gate.set()
        assert own_stage.finish(old).stdout == "ab\n"
        assert own_stage.finish(new).stdout == "ab\n"
    assert is_gone(old_supervisor)
    assert own_stage.run("daemon", "stop", "--all").stdout == "Stopped.\n"


@pytest.mark.parametrize("broken", ["kernel", "executor"])
def test_a_broken_installation_is_reported_and_not_restarted_for_ever(own_stage, tmp_path, broken):
    package = tmp_path / "broken" / "teatro_actors"
    package.mkdir(parents=True)
    for entry in (ROOT / "actors" / "teatro_actors").iterdir():
        if entry.name != broken:
            (package / entry.name).symlink_to(entry)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "paths.pth").write_text("\n".join([str(package.parent), *filter(None, sys.path)]))
    command = [tmp_path / "venv/bin/python", "-c", "from teatro.cli.launcher.entry import main; main()", "a task"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=own_stage.project, env=own_stage.env, **pipes) as process:
        said = own_stage.finish(process, expect=1).stderr
    assert f"cannot be loaded: No module named 'teatro_actors.{broken}'. Install Teatro again." in said


@pytest.fixture
def intruder(stage):
    stage.pids()
    home = Home(str(stage.home))
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 30_000
        socket.connect(f"ipc://{home.broker_socket}")

        def say(to, message):
            socket.send(seal((to,), message))

        def hear():
            while (body := msgspec.msgpack.decode(decode_envelope(socket.recv()).body))["type"] == "ping":
                continue
            return body

        yield socket, say, hear, read_token(home)


def test_a_wrong_token_or_an_actors_role_is_refused(intruder):
    socket, say, hear, token = intruder
    socket.send(b"\xc1 not an envelope")
    say("kernel", requests.ListTools())
    for role, name, given in (
        ("client", "client:x", "guess"),
        ("kernel", "kernel", token),
        ("client", "kernel", token),
    ):
        say(
            "broker",
            Hello(role=role, name=name, token=given, pid=os.getpid(), protocol=PROTOCOL_VERSION, fingerprint=""),
        )
        assert hear()["type"] == "refused"


def test_a_client_cannot_go_around_the_redactor(intruder, stage, model):
    _, say, hear, token = intruder
    say(
        "broker",
        Hello(role="client", name="client:x", token=token, pid=os.getpid(), protocol=PROTOCOL_VERSION, fingerprint=""),
    )
    assert hear()["type"] == "ready"
    ask = AskModel(
        session="s",
        task="t",
        request="r",
        model=Model(provider="p", name="m", base_url=model.url),
        epoch=1,
        offset=0,
        entries=(UserEntry(text="raw"),),
        prefix=Prefix(system="", tools=()),
    )
    for to in ("gateway", "redactor"):
        say(to, ask)
    say("kernel", requests.RenameSession(request=1, project=str(stage.project), text="raw"))
    say("kernel", requests.ListTools(request=2))
    assert hear()["request"] == 2
    stage.run("say hi")
    assert len(model.requests) == 1


def test_a_large_message_passes_and_an_oversize_one_fails_alone(stage, model):
    model.play("x" * 3_000_000)
    with stage.client() as client:
        assert len(client.run("say a lot").final) == 3_000_000
        with pytest.raises(TooLargeError):
            client.operations.connection.link.send("kernel", requests.FindSession(session="x" * MAX_MESSAGE_SIZE))
        with pytest.raises(teatro.UsageError, match="100 MB"):
            client.run("read it", data=b"x" * (101 * 2**20))
        assert len(client.sessions()) == 1


def test_memory_and_descriptors_stay_level_over_many_tasks(own_stage, model):
    model.play(bash("seq 2000"), "Done.")

    def footprint_after(tasks):
        with own_stage.client() as client:
            for _ in range(tasks):
                client.run("count up", yolo=True)
        processes = [psutil.Process(pid) for role, pid in own_stage.pids().items() if role != "client"]
        return sum(p.memory_info().rss for p in processes), sum(p.num_fds() for p in processes)

    (memory, descriptors), (later_memory, later_descriptors) = footprint_after(30), footprint_after(90)
    assert later_memory < memory * 1.05
    assert later_descriptors < descriptors + 10
