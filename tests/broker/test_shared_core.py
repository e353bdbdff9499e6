"""A lone task's messages stay on one core, and nothing that the user runs inherits that."""

import os
import sys
import threading

import pytest

from tests.support.model import Reply, bash
from tests.support.stage import eventually

ALL = os.sched_getaffinity(0) if sys.platform == "linux" else set()
pytestmark = pytest.mark.skipif(len(ALL) < 2, reason="needs Linux and two cores")


def cores_of(pids):
    return {frozenset(os.sched_getaffinity(pid)) for pid in pids}


def test_one_task_has_one_core_two_have_all_and_commands_always_have_all(own_stage, model):
    first_gate, second_gate = threading.Event(), threading.Event()
    model.play(bash("nproc"), Reply("ab", pieces=2, gate=first_gate))
    first = own_stage.start("--yolo", "count the cores")
    model.await_requests(2)
    assert model.requests[1].results == [f"{len(ALL)}\n"]
    pids = own_stage.pids()
    moved = [pids[role] for role in ("broker", "kernel", "redactor", "gateway")]
    eventually(lambda: [len(cores) for cores in cores_of(moved)] == [1], "the actors to share one core")
    assert cores_of([pids["executor"], pids["supervisor"]]) == {frozenset(ALL)}

    model.play(Reply("cd", pieces=2, gate=second_gate))
    second = own_stage.start("wait too")
    eventually(lambda: cores_of(moved) == {frozenset(ALL)}, "the actors to get every core")
    first_gate.set()
    own_stage.finish(first)
    eventually(lambda: [len(cores) for cores in cores_of(moved)] == [1], "the actors to share one core again")
    second_gate.set()
    own_stage.finish(second)
    eventually(lambda: cores_of(moved) == {frozenset(ALL)}, "the idle actors to get every core")
