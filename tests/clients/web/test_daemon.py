import os
import signal
import socket
import time

import httpx
import pytest

from teatro.services.daemons import lifecycle
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from tests.support.daemon import Served, messages_until
from tests.support.model import call
from tests.support.stage import eventually, is_gone


@pytest.fixture
def user(own_stage):
    yield own_stage
    lifecycle.stop_everything(Home(str(own_stage.home)))


def status_with(token, url):
    return httpx.get(f"{url}/v1/status", headers={"Authorization": f"Bearer {token}"}, trust_env=False).status_code


def test_daemons_keep_their_port_and_name_and_end_with_everything_else(user):
    assert "daemon start" in user.run("daemon", "status", expect=4).stderr
    user.run("daemon", "token", expect=1)
    first = user.json("--name=Web shop", "daemon", "start")
    assert first["url"].startswith("http://127.0.0.1:") and len(bytes.fromhex(first["token"])) == 32
    assert (user.home / "daemon-token").stat().st_mode & 0o777 == 0o600
    assert user.json("daemon", "start")["pid"] == first["pid"]

    second = user.json("daemon", "restart")
    assert (second["url"], second["name"], second["token"]) == (first["url"], "Web shop", first["token"])
    assert second["pid"] != first["pid"] and eventually(lambda: is_gone(first["pid"]))

    (other := user.project.with_name("other")).mkdir()
    serving = user.start("serve", "--root", other)
    printed = "".join(serving.stdout.readline() for _ in range(6))
    assert "URL:" in printed and first["token"] not in printed
    listed = user.json("daemon", "list")
    there = next(each["url"] for each in listed if each["name"] == "other")
    tokens = [user.run("daemon", "token", *flags).stdout.strip() for flags in ((), ("-C", other), ("--all",))]
    assert tokens[0] == first["token"] and [status_with(token, there) for token in tokens] == [401, 200, 200]
    assert {each["name"] for each in listed} == {"Web shop", "other"} and len({each["url"] for each in listed}) == 2

    pids = [*user.pids().values(), second["pid"]]
    assert user.run("daemon", "stop", "--all").stdout == "Stopped.\n"
    assert serving.wait(5) == 0 and eventually(lambda: all(map(is_gone, pids)))
    assert user.json("daemon", "list") == []
    assert os.listdir(user.project) == [".git"] and os.listdir(other) == []

    with socket.create_server(("127.0.0.1", int(first["url"].rpartition(":")[2]))):
        assert "in use by another program" in user.run("daemon", "start", expect=3).stderr
    assert user.json("daemon", "start")["url"] != first["url"], "that program may have left a page in the browser"


def test_a_devices_token_lasts_only_while_no_other_program_could_take_the_port(user):
    def status(token):
        return status_with(token, daemon.url)

    def console_url():
        return lifecycle.require(Home(str(user.home)), str(user.project)).console_url

    daemon = Served(user)
    first_url = console_url()
    place = ("127.0.0.1", int(daemon.url.rpartition(":")[2]))
    token = daemon.post("/v1/pair", code=daemon.token)["token"]
    restart = user.start("daemon", "restart")
    while restart.poll() is None:
        with pytest.raises(OSError, match="in use"):
            socket.create_server(place).close()
        time.sleep(0.005)
    user.finish(restart)
    assert is_gone(daemon.pid) and status(token) == 200 and console_url() == first_url

    code = daemon.post("/v1/invitations")["code"]
    user.run("daemon", "stop")
    socket.create_server(place).close()
    user.run("daemon", "start")
    assert (status(token), status(daemon.token)) == (401, 200) and console_url() != first_url
    daemon.post("/v1/pair", expect=401, code=code)
    daemon.stop()


def test_a_task_outlasts_its_supervisor_and_its_daemon(user):
    user.model.play(call("write_file", path="a.txt", content="a"), "Written.")
    daemon, home = Served(user, "--port", "0"), Home(str(user.home))
    os.kill(killed := startup.supervisor_pid(home), signal.SIGKILL)
    eventually(lambda: startup.supervisor_pid(home) not in (None, 0, killed), "the daemon to start a supervisor")

    session = daemon.post("/v1/tasks", goal="write")["sessionId"]
    with daemon.socket(f"/v1/sessions/{session}/stream") as stream:
        *earlier, asked = messages_until(stream, "decision_required")
    assert [event["options"]["detached"] for event in earlier if event["type"] == "task_started"] == [True]
    os.kill(daemon.pid, signal.SIGKILL)
    with user.client() as client:
        followed = client.attach(session)
        assert [request.call_id for request in followed.pending] == [asked["callId"]]
        followed.approve(followed.pending[0])
        assert followed.result().final == "Written."


def test_ide_opens_the_browser_with_no_code_on_its_command_line(stage, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    stage.env["BROWSER"] = str(browser)
    code = stage.run("ide", "--port", "0").stdout.split()[-1]
    daemon = Served(stage)
    try:
        opened = (tmp_path / "opened").read_text().strip()
        assert code not in opened
        with open(opened.removeprefix("file://")) as page:
            assert f"/#pair={code}" in page.read()
        assert daemon.post("/v1/pair", code=code)["pairing"]["reach"] == "full"
        for option in (("--port", "1"), ("--name", "Another")):
            assert "daemon restart" in stage.run("ide", *option, expect=3).stderr
        stage.run("ide", "--port", daemon.url.rpartition(":")[2])
    finally:
        daemon.stop()


def test_serve_passes_its_target_origins_to_tasks(stage):
    serving = stage.start("serve", "--port", "0", "--target-origin", "http://localhost:3002, http://localhost:3230")
    serving.stdout.readline()
    daemon = Served(stage)
    try:
        session = daemon.post("/v1/tasks", goal="look", wait=True)["sessionId"]
        features = daemon.get(f"/v1/sessions/{session}/events")["events"][0]["options"]["features"]
        assert "localhost:3002" in str(features) and "localhost:3230" in str(features)
    finally:
        daemon.stop()


def test_a_restart_on_a_taken_port_leaves_the_daemon_running(user):
    url = user.json("daemon", "start")["url"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = user.run("daemon", "restart", "--port", taken.getsockname()[1], expect=3).stderr
    assert "in use by another program" in refusal and url in refusal
    assert user.json("daemon", "status")["url"] == url
