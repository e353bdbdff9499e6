"""What a plain task loads and keeps, which decides its memory and its cold start."""

import contextlib
import os
import re
import sys
import threading
from pathlib import Path

import psutil

from teatro_actors.executor.sandbox.bubblewrap import has_display
from teatro_core.installation import separate_files
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from tests.support.model import Reply, bash
from tests.support.stage import eventually, needs_fork

pytestmark = needs_fork

HEAVY = {
    *("anyio", "botocore", "bz2", "ctypes", "dotenv", "genai_prices", "lzma", "markdown_it", "mcp", "prompt_toolkit"),
    *("psutil", "pydantic", "pygments", "pyjson5", "rich", "starlette", "websockets", "yaml"),
}
# Each of these is loaded by one process, or before the forks that share it.
LOADED_ONCE = ("asyncio", "httpx", "msgspec", "re2", "sqlite3", "ssl", "tree_sitter", "typer", "uvloop", "zmq")


def forks(stage):
    """The supervisor's descendants that are still Python."""
    supervisor = psutil.Process(startup.supervisor_pid(Home(str(stage.home))))
    return [fork for fork in supervisor.children(recursive=True) if is_copy(fork, supervisor)]


def is_copy(process, original):
    try:
        return process.name() == original.name()
    except psutil.NoSuchProcess:
        return False


def test_a_plain_task_loads_nothing_heavy_and_nothing_large_twice(own_stage, model, tmp_path, monkeypatch):
    separate_files()  # The first start after an install does this, and loads more for it.
    verbose = tmp_path / "python"
    verbose.write_text(f'#!/bin/sh\nexec "{sys.executable}" -v "$@"\n')
    verbose.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(verbose))
    monkeypatch.setenv("HOME", str(own_stage.user_home))
    startup.ensure_running(Home(str(own_stage.home)))
    model.play(bash("echo one; echo two"), "Done.")
    said = own_stage.run("--yolo", "count").stderr + Path(Home(str(own_stage.home)).log).read_text()
    loaded = re.findall(r"import '(\w+)' #", said)
    assert model.requests[1].results == ["one\ntwo\n"]
    stands_in = set() if hasattr(os, "memfd_create") else {"ctypes"}  # for the calls that such a Python lacks
    if has_display({}):
        stands_in.add("ctypes")  # Landlock keeps commands from the display.
    assert not (HEAVY - stands_in).intersection(loaded)
    assert {name: loaded.count(name) for name in LOADED_ONCE} == dict.fromkeys(LOADED_ONCE, 1)


def test_a_running_task_has_one_process_besides_the_actors_and_a_second_can_start(own_stage, model):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    first = own_stage.start("wait")
    model.await_requests(1)
    actors = set(own_stage.pids().values())
    eventually(lambda: len({fork.pid for fork in forks(own_stage)} - actors) == 1, "the other forks to end")
    model.play("Second.")
    assert own_stage.run("another").stdout == "Second.\n"
    gate.set()
    assert own_stage.finish(first).stdout == "ab\n"


def test_a_task_runs_though_the_fork_that_would_read_its_line_was_killed(own_stage):
    own_stage.run("sessions", "list")
    supervisor = startup.supervisor_pid(Home(str(own_stage.home)))

    def waiting_readers():
        try:
            return [fork for fork in forks(own_stage) if fork.ppid() != supervisor and fork.status() == "sleeping"]
        except psutil.NoSuchProcess:
            return []

    (reader,) = eventually(waiting_readers, "the next command's forks")
    reader.kill()
    assert own_stage.run("say hi").stdout == "Done.\n"


def test_settings_are_read_outside_the_process_that_follows_the_task(own_stage, model):
    own_stage.home.mkdir(mode=0o700)
    (own_stage.home / "config.json").write_text('{"lean": true, /* this needs the JSON5 parser */}')
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    task = own_stage.start("wait")
    model.await_requests(1)
    assert len(model.requests[0]["tools"]) == 1
    eventually(lambda: len(forks(own_stage)) == 6, "the five actors and the command to remain")
    assert not [fork for fork in forks(own_stage) if "pyjson5" in Path(f"/proc/{fork.pid}/maps").read_text()]
    gate.set()
    own_stage.finish(task)


def test_the_end_of_that_fork_hangs_up_on_nobody_while_an_actor_is_paused(own_stage):
    own_stage.run("say hi")
    before = own_stage.pids()
    with contextlib.ExitStack() as stack:
        gateway = psutil.Process(before["gateway"])
        gateway.suspend()
        stack.callback(gateway.resume)
        eventually(lambda: gateway.status() == psutil.STATUS_STOPPED)
        own_stage.run("sessions", "list")
    own_stage.run("say hi")
    assert own_stage.pids() == before and "ended with" not in own_stage.log
