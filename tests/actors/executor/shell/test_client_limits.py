"""A task's commands run with the limits of its own client, whoever started Teatro's processes."""

import os
import subprocess
import sys
import threading

import pytest

from tests.support.model import Reply, bash
from tests.support.stage import PATIENCE, TEATRO

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs taskset")

REPORT = "ulimit -Sv; ulimit -Hv; ulimit -St; ulimit -Sn; nice; grep Cpus_allowed_list /proc/self/status"


def under(limits, *command):
    one_cpu = min(os.sched_getaffinity(0))
    prefix = f"ulimit -v 8000000; ulimit -St 900; ulimit -Sn 300; exec nice -n 3 taskset -c {one_cpu}"
    return ["bash", "-c", f'{prefix if limits else "exec"} "$@"', "bash", *command]


def outside(limits):
    return subprocess.check_output(under(limits, "bash", "-c", REPORT), text=True)


def inside(stage, limits):
    stage.model.play(bash(REPORT), "Done.")
    command = under(limits, TEATRO, "--yolo", "report the limits")
    run = subprocess.run(
        command, cwd=stage.project, env=stage.env, input="", capture_output=True, text=True, timeout=PATIENCE
    )
    assert run.returncode == 0, run.stderr
    return stage.model.requests[-1].results[0], run.stderr


def test_each_task_has_its_own_clients_limits(own_stage):
    for limits in (True, False, True, False):
        assert inside(own_stage, limits)[0] == outside(limits)


def test_limits_that_a_running_task_keeps_in_force_are_named(own_stage, model):
    gate = threading.Event()
    model.play(Reply("ab", pieces=2, gate=gate))
    first = subprocess.Popen(
        under(True, TEATRO, "--memory", "wait"), cwd=own_stage.project, env=own_stage.env, stdin=subprocess.DEVNULL
    )
    try:
        model.await_requests(1)
        report, said = inside(own_stage, limits=False)
    finally:
        gate.set()
        first.wait(PATIENCE)
    assert report.splitlines()[2:4] == outside(False).splitlines()[2:4]
    assert report.splitlines()[-1] == outside(False).splitlines()[-1]
    assert "tighter limits than your shell's" in said
    assert "exiting once no task runs" not in own_stage.run("logs").stdout  # That would end a session in memory.
