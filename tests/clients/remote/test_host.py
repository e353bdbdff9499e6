"""`--host`, between two homes on loopback."""

import os
import signal
import subprocess
import threading

import pytest

from tests.clients.remote.machines import pair, workstation_and_laptop
from tests.support.model import ModelServer, Reply, bash
from tests.support.stage import eventually, is_gone, processes_with
from tests.support.terminal import Tmux

COUNT_CORES = "nproc 2>/dev/null || sysctl -n hw.ncpu"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    model = ModelServer()
    workstation, laptop = workstation_and_laptop(tmp_path_factory.mktemp("two").resolve(), model)
    workstation.run("broker", "listen", "tcp://127.0.0.1:0")
    pair(workstation, laptop)
    yield workstation, laptop, model
    laptop.stop()
    workstation.stop()
    model.close()


def test_a_task_runs_in_the_workstations_folder_and_login_environment(machines):
    workstation, laptop, model = machines
    model.play(bash('echo "$WHOSE-$ONLY_HERE-" > made; pwd'), "Done.")
    assert laptop.run("--host", "desk", "--yolo", "make it").stdout == "Done.\n"
    assert (workstation.project / "made").read_text() == "desk--\n"
    assert (workstation.project / "made").stat().st_mode & 0o777 == 0o640
    assert model.requests[-1]["model"] == "scripted"
    assert laptop.json("sessions", "list", "--host=Desk") == workstation.json("sessions", "list") != []
    assert laptop.json("sessions", "list") == []
    # By now the broker keeps to one core, which its next relay must not hand on.
    model.play(bash(COUNT_CORES), "Done.")
    laptop.run("--host", "desk", "--yolo", "count the cores")
    assert model.requests[-1].results == [subprocess.check_output(COUNT_CORES, shell=True, text=True)]


def test_piped_input_and_attached_files_cross(machines):
    workstation, laptop, model = machines
    (laptop.project / "notes.txt").write_text("from the laptop")
    (workstation.user_home / "blog" / ".git").mkdir(parents=True)
    (workstation.user_home / "blog" / "there.txt").write_text("from the desk")
    model.play("Read.")
    piped = "first line\n" + "filler\n" * 300_000 + "last line\n"
    files = "--attach=notes.txt", "--attach", "there.txt"
    laptop.run("--host", "desk", "-C", "~/blog", *files, "read these", input=piped)
    sent = model.requests[-1].body.decode()
    assert all(text in sent for text in ("first line", "last line", "from the laptop", "notes.txt", "from the desk"))
    eventually(lambda: not os.listdir(workstation.home / "run" / "relays"), "the carried files to be removed")


def test_errors_keep_their_stream_and_exit_code(machines):
    _, laptop, _ = machines
    missing = laptop.run("--host", "desk", "sessions", "show", "999", expect=4)
    assert missing.stdout == "" and "999" in missing.stderr
    assert "teatro remote add" in laptop.run("--host", "nowhere", "status", expect=4).stderr
    assert "--host needs" in laptop.run("status", "--host", expect=3).stderr


def test_an_interrupt_cancels_the_task_but_a_vanished_caller_does_not(machines):
    workstation, laptop, model = machines
    model.play(bash("touch begun; sleep 60.11"), "Never.")
    caller = laptop.start("--host", "desk", "--yolo", "wait")
    eventually((workstation.project / "begun").exists)
    caller.send_signal(signal.SIGINT)
    laptop.finish(caller, expect=130)
    eventually(lambda: not processes_with("sleep 60.11"))

    gate = threading.Event()
    model.play(Reply("Carried on.", pieces=2, gate=gate))
    caller = laptop.start("--host", "desk", "go on")
    model.await_requests(1)
    caller.send_signal(signal.SIGHUP)
    assert "teatro --host desk attach" in laptop.finish(caller, expect=129).stderr
    gate.set()
    assert workstation.events()[-1]["status"] == "done"


def test_a_killed_broker_costs_no_output(machines):
    workstation, laptop, model = machines
    gate = threading.Event()
    model.play(Reply("The whole answer.", pieces=2, gate=gate))
    caller = laptop.start("--host", "desk", "answer")
    model.await_requests(1)
    os.kill(broker := workstation.pids()["broker"], signal.SIGKILL)
    eventually(lambda: is_gone(broker))
    gate.set()
    assert laptop.finish(caller).stdout == "The whole answer.\n"


def test_an_approval_is_asked_on_the_terminal_even_in_a_pipeline(machines):
    workstation, laptop, model = machines
    model.play(bash("touch piped"), "All done.")
    with Tmux(laptop) as tmux:
        terminal = tmux.open("echo data | teatro --host desk 'touch it' | tr a-z A-Z")
        terminal.await_text("Allow?")
        terminal.send("y")
        terminal.await_text("ALL DONE.")
        terminal.await_shell()
    assert (workstation.project / "piped").exists()


def test_the_chat_works_and_gives_the_terminal_back(machines):
    _, laptop, model = machines
    model.play("Hello from afar.")
    with Tmux(laptop) as tmux:
        terminal = tmux.open("stty -g > before; teatro --host desk; stty -g > after", columns=70)
        terminal.await_text("scripted")
        terminal.send("hello")
        terminal.await_text("Hello from afar.")
        terminal.send("/exit")
        terminal.await_shell()
    assert (laptop.project / "before").read_text() == (laptop.project / "after").read_text()


def test_ctrl_z_suspends_a_chat_and_a_task_until_fg(machines):
    _, laptop, model = machines
    gate = threading.Event()
    model.play(Reply("Still here.", gate=gate))
    with Tmux(laptop) as tmux:
        terminal = tmux.open("teatro --host desk 'wait for me'")
        model.await_requests(1)
        terminal.press("C-z")
        terminal.await_text("Stopped")
        gate.set()
        terminal.send("fg")
        terminal.await_text("Still here.")
        terminal.await_shell()
        terminal.send("teatro --host desk")
        terminal.await_text("scripted")
        terminal.press("C-z")
        assert "scripted" not in terminal.await_text("Stopped", times=2)  # it has cleared its status line
        terminal.send("echo $((6 * 7)); fg")
        terminal.await_that(lambda text: "scripted" in text.partition("\n42\n")[2], "the chat's return")
        terminal.send("hello")
        terminal.await_text("Still here.", times=2)
        terminal.send("/exit")
        assert "link" not in terminal.await_shell()


def test_closing_the_port_from_afar_answers_and_tells_the_other_commands(machines):
    workstation, laptop, model = machines
    address, gate = workstation.json("broker", "status")["address"], threading.Event()
    model.play(Reply("Unheard.", gate=gate))
    other = laptop.start("--host", "desk", "answer")
    model.await_requests(1)
    assert laptop.run("--host", "desk", "broker", "close").stdout == "Not listening.\n"
    assert "has stopped listening" in laptop.finish(other, expect=1).stderr
    gate.set()
    workstation.run("broker", "listen", address)
    assert "has moved to" in laptop.run("--host", "desk", "broker", "listen", "127.0.0.1:0", expect=1).stderr
    eventually(
        lambda: ":0" not in (workstation.home / "peers/listening.json").read_text(), "the command to save the port"
    )
    workstation.run("broker", "listen", address)


def test_a_revoked_client_is_cut_off_and_its_ticket_is_spent(machines):
    workstation, laptop, model = machines
    ticket = pair(workstation, laptop, "spare")
    assert "has been used already" in workstation.run("remote", "add", "again", ticket, expect=3).stderr
    gate = threading.Event()
    model.play(Reply("Not for you.", gate=gate))
    caller = laptop.start("--host", "spare", "answer")
    model.await_requests(1)
    workstation.run("peers", "revoke", "spare")
    gate.set()
    cut_off = laptop.finish(caller, expect=1)
    assert cut_off.stdout == "" and "was revoked" in cut_off.stderr
    assert "does not know this machine's key" in laptop.run("--host", "spare", "status", expect=1).stderr


def test_the_tasks_of_a_revoked_client_end_and_those_of_others_go_on(machines):
    workstation, laptop, model = machines
    pair(workstation, laptop, "lost")
    model.play(Reply("Done.", gate=(gate := threading.Event())))
    laptop.run("--host", "lost", "--detach", "--session", "detached", "answer")
    laptop.start("--host", "lost", "--session", "followed", "answer")
    workstation.run("--detach", "--session", "own", "answer")
    model.await_requests(3)
    workstation.run("peers", "revoke", "lost")
    with workstation.client() as client:
        gate.set()
        ends = [client.attach(name).result().status for name in ("detached", "followed", "own")]
    assert ends == ["cancelled", "cancelled", "done"]


def test_a_task_waits_at_its_approval_after_the_window_is_closed(machines):
    workstation, laptop, model = machines
    gate = threading.Event()
    model.play(Reply("One moment.", bash("touch later").calls, gate=gate), "Done later.")
    with Tmux(laptop) as tmux:
        caller = tmux.open("teatro --host desk 'touch it'").program
        model.await_requests(1)
    eventually(lambda: is_gone(caller.pid))
    gate.set()
    with Tmux(laptop) as tmux:
        terminal = tmux.open("teatro --host desk attach")
        terminal.await_text("Allow?")
        assert not (workstation.project / "later").exists()
        terminal.send("y")
        terminal.await_text("Done later.")
    assert (workstation.project / "later").exists()


def test_stopping_the_broker_from_afar_answers_and_stopping_it_at_home_is_final(machines):
    workstation, laptop, model = machines
    before = workstation.pids()["supervisor"]
    assert laptop.run("--host", "desk", "daemon", "stop", "--all").stdout == "Stopped.\n"
    assert is_gone(before)

    model.play(bash("touch waiting; sleep 60.12"), "Never.")
    laptop.start("--host", "desk", "--yolo", "wait")
    eventually((workstation.project / "waiting").exists)
    workstation.run("daemon", "stop", "--all")
    eventually(lambda: not os.listdir(workstation.home / "run" / "relays"), "every relay to end")
    assert workstation.json("ps") == []
