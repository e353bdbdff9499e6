"""A connection's question on its whole way, from a command to a client and back."""

import contextlib
import re
import socket
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from teatro import events
from teatro_lib.sandbox_support import PROBE_PROGRAM, available_mechanism
from tests.support.daemon import Served, messages_until
from tests.support.model import bash, call

pytestmark = pytest.mark.skipif(available_mechanism() != "bubblewrap", reason="this needs bubblewrap")


@pytest.fixture
def ports():
    """Three servers of the user's, each of which greets with its port."""

    def greet(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    connection.sendall(b"hello from %d\n" % server.getsockname()[1])

    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    for server in servers:
        threading.Thread(target=greet, args=[server], daemon=True).start()
    yield [server.getsockname()[1] for server in servers]
    for server in servers:
        server.shutdown(socket.SHUT_RDWR)
        server.close()


def read_from(*ports):
    return bash("".join(f"cat </dev/tcp/127.0.0.1/{port}; " for port in ports) + "true")


def test_the_user_decides_on_each_connection_of_a_running_command(stage, model, ports):
    once, always, declined = ports
    with socket.create_server(("127.0.0.1", 0)) as unused:
        own = unused.getsockname()[1]
    (stage.project / "note.txt").write_text("mine")
    model.play(
        read_from(*ports),
        read_from(always),
        call("bash", command=f"{sys.executable} -IS -m http.server {own}", background=True),
        bash(f"until : </dev/tcp/127.0.0.1/{own}; do sleep 0.01; done"),
        call("web_fetch", url=f"http://localhost:{own}/note.txt"),
        "Done.",
    )
    asked, earlier = [], None
    with stage.client() as client:
        session = client.start("look", approvals="auto")
        for event in session:
            if isinstance(event, events.DecisionRequired):
                asked += event.scopes
                if earlier and earlier.call_id == event.call_id:  # Late answers, as a second client could send.
                    session.approve(earlier, always=True)
                    session.approve(replace(earlier, seq=0), always=True)
                earlier = event
                if event.scopes == (f"port {declined}",):
                    session.deny(event, "that is production")
                else:
                    session.approve(event, always=event.scopes == (f"port {always}",))
        assert session.result().status == "done"
    assert asked == [f"port {port}" for port in ports]
    first, second, *_, fetched = model.requests[-1].results
    assert first.startswith(f"hello from {once}\nhello from {always}\n") and f"hello from {declined}" not in first
    assert f"The user declined the connection to port {declined}" in first
    assert "that is production" in str(model.requests[1]["messages"][-1])
    assert (second, fetched) == (f"hello from {always}\n", "mine")
    assert [entry["outcome"] for entry in stage.json("audit")] == ["ok"] * 5


def test_unattended_a_refused_connection_blocks_the_task_only_if_its_command_fails(stage, model, ports):
    fetch = f"cat </dev/tcp/127.0.0.1/{ports[0]}"
    server = call("bash", command=f"{fetch}; touch tried; sleep 600", background=True)
    wait, check = bash("until test -e tried; do sleep 0.01; done"), bash(f"{fetch}; test -e fixed")
    stop = call("bash", job=1, action="kill")
    failing = bash(f"cat </dev/tcp/127.0.0.1/{ports[1]}")
    job = call("bash", command=f"cat </dev/tcp/127.0.0.1/{ports[2]}", background=True)
    harmless = read_from(ports[0]), server, wait, stop, check, bash("touch fixed"), check
    model.play(*harmless, failing, job, call("bash", job=2, action="wait"), "Done.")
    said = stage.run("-y", "--approvals", "auto", "look around", expect=5).stderr
    assert re.findall(r"A command failed after its connection to port (\d+)", said) == list(map(str, ports[1:]))
    assert "nobody was there" in model.requests[-1].results[0] and "hello" not in model.requests[-1].results[0]


def test_nothing_runs_and_the_probe_says_why_where_the_network_cannot_be_set_up():
    program = (
        "import os, runpy; from teatro_actors.executor.network import linux\n"
        "linux.route_everything_to_loopback = lambda *_: os.close(-1)\n"
        f"runpy.run_module({PROBE_PROGRAM!r}, run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", program, "bubblewrap"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "nothing ran. Its network could not be set up ([Errno 9] Bad file descriptor)" in done.stderr


def test_a_late_answer_over_http_approves_no_later_connection(own_stage, model, ports):
    model.play(read_from(*ports[:2]), "Done.")
    served = Served(own_stage, "--port", "0")
    try:
        path = f"/v1/sessions/{served.post('/v1/tasks', goal='look', approvals='auto')['sessionId']}"
        with served.socket(f"{path}/stream") as stream:
            first = messages_until(stream, "decision_required")[-1]
            answer = {"callId": first["callId"], "approved": True}
            served.post(f"{path}/decisions", **answer)
            second = messages_until(stream, "decision_required")[-1]
            for late in (answer, answer | {"seq": first["seq"]}):
                assert "something else" in served.post(f"{path}/decisions", expect=404, **late)["error"]
            served.post(f"{path}/decisions", callId=second["callId"], seq=second["seq"], approved=False)
            messages_until(stream, "task_terminated")
    finally:
        served.stop()
    assert model.requests[-1].results[0].count("hello from") == 1
