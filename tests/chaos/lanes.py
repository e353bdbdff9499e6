"""The clients of a chaos run: lanes that each keep one task going, each in the way of its kind."""

import itertools
import json
import random
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

from teatro.cli.launcher.entry import KILLED
from tests.chaos.record import Witness
from tests.chaos.web_client import WebClient
from tests.support.stage import TEATRO

SDK_CLIENT = (sys.executable, "-P", str(Path(__file__).with_name("sdk_client.py")))
FLAGS = {"text": ("--text-tools",), "worker": ("--on", "pool")}
MAX_TASKS_PER_SESSION = 3
MAX_STEPS = {"attempts": 3, "cancelling": 4}


class Lanes:
    """`running` has each lane's witness and process, and `progress` counts what it has seen.

    Each lane does one task with no fault, and then waits for `storm`.
    """

    def __init__(self, seed, record, stage, children, projects, servers, size):
        self.running, self.progress, self.ready = {}, {}, set()
        self.storm = threading.Event()
        self._seed, self._record, self._stage, self._size = seed, record, stage, size
        self._children, self._projects, self._servers = children, projects, servers
        self._is_closing = False
        self._threads = []

    def open(self):
        for lane, kind in enumerate(self._size.lanes):
            self.progress[lane] = 0
            self._threads.append(threading.Thread(target=self._play, args=(lane, kind), daemon=True))
            self._threads[-1].start()

    def close(self):
        self._is_closing = True

    @property
    def is_playing(self):
        return any(thread.is_alive() for thread in self._threads)

    def _play(self, lane, kind):
        dice = random.Random(f"{self._seed} lane {lane}")
        longest = min(self._size.longest_task, MAX_STEPS.get(kind, self._size.longest_task))
        for round_number in itertools.count():
            project, session = self._projects.for_lane(kind), f"lane{lane}-{round_number}"
            for _ in range(dice.randint(1, MAX_TASKS_PER_SESSION)):
                if self._is_closing:
                    return
                steps = dice.randint(1, longest)
                tag, goal = self._projects.goal(project, kind, steps)
                owner = Witness(project, session, tag)
                self._task(lane, kind, owner, goal, on_worker=round_number % 2)
                self.ready.add(lane)
                if kind in self._size.resting:
                    return
                self.storm.wait()
                if kind in ("web", "attempts") or (owner.killed and not self._visit(lane, kind, dice, owner)):
                    break

    def _task(self, lane, kind, owner, goal, on_worker):
        secret, plain = self._projects.token(f"hint {owner.goal}"), ("--yolo", "--jsonl", "--session", owner.session)
        if kind == "web":
            self._record.witnesses.append(owner)
            self.running[lane] = (owner, None)
            WebClient(self._servers, owner, partial(self._take, lane, owner)).see_through(goal, secret)
            owner.ended = time.time()
            del self.running[lane]
        elif kind in ("sdk", "cancelling"):
            place = "pool" if kind == "cancelling" and on_worker else ""
            self._watch(lane, owner, *SDK_CLIENT, owner.session, goal, owner.goal, secret, place)
        elif kind == "attempts":
            self._watch(lane, owner, TEATRO, "--yolo", "--jsonl", "--attempts", "2", "-m", "one,two", goal)
        elif kind == "remote":
            command = (TEATRO, "--host", "desk", "-C", owner.project, *plain, goal)
            self._watch(lane, owner, *command, machine=self._servers.laptop)
        else:
            self._watch(lane, owner, TEATRO, *plain, *FLAGS.get(kind, ()), goal)

    def _visit(self, lane, kind, dice, owner):
        """Another client may come to the task of a killed one. Returns whether the session is free for the next."""
        visitor, roll = Witness(owner.project, owner.session), dice.random()
        if roll < 0.2:
            return False
        if roll < 0.4:
            visitor.asked.append(("cancel", ""))
            self._watch(lane, visitor, TEATRO, "cancel", owner.session)
            return visitor.code == 0 and kind not in ("worker", "cancelling")  # A worker's files may be on their way.
        if kind in ("sdk", "cancelling"):
            self._watch(lane, visitor, *SDK_CLIENT, owner.session)
        else:
            self._watch(lane, visitor, TEATRO, "attach", owner.session, "--jsonl")
        return visitor.code == 0 and kind != "remote"  # Its command may still be starting the task.

    def _watch(self, lane, witness, *command, machine=None):
        self._record.witnesses.append(witness)
        place = {"cwd": machine.project if machine else witness.project, "env": (machine or self._stage).env}
        with self._children.run(command, stderr=subprocess.PIPE, **place) as process:
            self.running[lane] = (witness, process)
            for line in process.stdout:
                if line.startswith(b"{") and line.endswith(b"\n"):  # A kill can cut the last one.
                    self._take(lane, witness, json.loads(line))
            witness.stderr = process.stderr.read().decode()
        witness.code, witness.ended = process.returncode, time.time()
        witness.killed = witness.code in (-9, 137) or KILLED in witness.stderr or "no longer runs on" in witness.stderr
        del self.running[lane]

    def _take(self, lane, witness, said):
        if "event" in said:
            witness.attempts.setdefault(said["sessionId"], []).append(said := said["event"])
        elif "type" in said:
            witness.events.append(said)
        elif "exitCode" in said:
            witness.result = said
        self.progress[lane] += "seq" in said
        for kind in said.keys() & {"asked", "confirmed"}:
            getattr(witness, kind).append(tuple(said[kind]))
