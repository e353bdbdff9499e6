"""Calls that run while the model writes, and beside each other, in the real processes."""

import itertools
import os
import signal
import threading

from tests.support.model import Reply
from tests.support.stage import eventually

FAULTS = ("cut", "gateway", "kernel", "redactor", "broker", "executor")


def bash(command, **options):
    return "bash", {"command": command, **options}


def test_neither_a_cut_stream_nor_a_kill_after_an_early_call_runs_anything_twice(stage, model):
    ran, replies = stage.project / "ran", {}
    for fault in FAULTS:
        early = bash(f"echo {fault} >> ran; until [ -e {fault} ]; do sleep 0.02; done")
        calls = [early, bash(f"echo after-{fault} >> ran")]
        replies[fault] = Reply("Two steps.", calls, gate=threading.Event(), gate_after=1, is_cut=fault == "cut")
    model.play(*replies.values(), "Done.")
    ran.touch()
    task = stage.start("--yolo", "take the steps")
    for fault, reply in replies.items():
        eventually(lambda fault=fault: fault in ran.read_text().split(), f"the call before the {fault} fault")
        if fault != "cut":
            os.kill(victim := stage.pids()[fault], signal.SIGKILL)
            eventually(lambda fault=fault, victim=victim: stage.pids().get(fault, victim) != victim, "the restart")
        (stage.project / fault).touch()
        reply.gate.set()
    run = stage.finish(task)
    lost = ("cut", "gateway")
    assert ran.read_text().split() == [x for f in FAULTS for x in ([f] if f in lost else [f, f"after-{f}"])]
    assert (run.stdout, run.stderr.count("Two steps."), run.stderr.count("broke off")) == ("Done.\n", len(FAULTS), 2)
    bodies = [request.body for request in model.requests]
    assert len(bodies) == len(FAULTS) + 1
    assert all(later.startswith(earlier[:-2]) for earlier, later in itertools.pairwise(bodies))


def test_commands_really_run_side_by_side(stage, model):
    """Each command ends only once another has begun."""
    waits = bash("until [ -e a ]; do sleep 0.02; done; cat a", timeout=20)
    meets = bash("echo met > new; mv new a; until [ -e b ]; do sleep 0.02; done", independent=True, timeout=20)
    moves = bash("touch b; cd /; export MOVED=yes", independent=True)
    model.play(Reply(calls=[waits, meets, moves, bash('echo "$PWD$MOVED"')]), "Done.")
    assert "background job" not in stage.run("--yolo", "meet").stderr
    read, met, moved, place = (result.strip() for result in model.requests[-1].results)
    assert (read, met, place) == ("met", "[No output]", str(stage.project))
    assert "keeps no folder" in moved
    stage.run("undo")
    assert not any(stage.project.glob("[ab]"))
