"""The clients of a chaos run: lanes that each keep one task going, through real processes."""

import itertools
import json
import random
import string
import subprocess
import sys
import threading
from pathlib import Path

from teatro.cli.launcher.entry import KILLED
from tests.chaos.record import Witness
from tests.support.stage import TEATRO

SDK_CLIENT = str(Path(__file__).with_name("sdk_client.py"))
SDK_CLIENT_EVERY = 5  # one lane in so many uses the SDK
GOALS_PER_PROJECT = 60
MAX_TASKS_PER_SESSION = 3


class Clients:
    """`running` are the clients' processes with their witnesses, and `progress` counts what each lane has seen."""

    def __init__(self, seed, record, stage, longest_task):
        self.running = {}
        self.progress = {}
        self.projects = set()
        self.starting = threading.Lock()  # held until a new child is in `running`
        self._seed, self._record, self._stage, self._longest_task = seed, record, stage, longest_task
        self._goals = itertools.count(1)
        self._closing = False
        self._threads = []
        self.vault_secret = self.secret("vault")
        stage.env |= {"DEPLOY_TOKEN": self.secret("variable"), "TEATRO_API_KEY": self.secret("key")}

    def secret(self, name):
        """It has the shape of a GitHub token only in `token`, so the others must be known by where they stand."""
        dice = random.Random(f"{self._seed} {name}")
        return self._record.dye + "".join(
            dice.choices(string.ascii_letters + string.digits, k=36 - len(self._record.dye))
        )

    def token(self, name):
        return "gh" + "p_" + self.secret(name)

    def open(self, lanes):
        for lane in range(lanes):
            self.progress[lane] = 0
            self._threads.append(threading.Thread(target=self._play, args=(lane,), daemon=True))
            self._threads[-1].start()

    def close(self):
        self._closing = True

    @property
    def is_playing(self):
        return any(thread.is_alive() for thread in self._threads)

    def project(self, number):
        folder = self._stage.project / f"project{number}"
        with self.starting:
            if str(folder) not in self.projects:
                for inner in (".git", "notes"):
                    (folder / inner).mkdir(parents=True)
                (folder / ".env").write_text(f"DB_PASSWORD={self.secret(folder.name)}\n")
                (folder / "signing").write_text(f"Signed with {self.vault_secret} today.\n")
                self.projects.add(str(folder))
        return str(folder)

    def goal(self, project, steps):
        """A new tag, and the goal's text. That and the task's notes each hold a secret never seen before."""
        tag = f"goal{next(self._goals)}"
        Path(project, "notes", tag).write_text(f"Log in with {self.token(f'notes {tag}')}\nThe end\n")
        return tag, f"Take {steps} steps as {tag}. Push with {self.token(tag)}"

    def _play(self, lane):
        dice = random.Random(f"{self._seed} lane {lane}")
        for round_number in itertools.count():
            project = self.project(len(self._record.witnesses) // GOALS_PER_PROJECT * 2 + lane % 2)
            session = f"lane{lane}-{round_number}"
            for _ in range(dice.randint(1, MAX_TASKS_PER_SESSION)):
                if self._closing:
                    return
                if not self._task(lane, dice, project, session):
                    break

    def _task(self, lane, dice, project, session):
        """Returns whether the session is free for another."""
        uses_sdk = lane % SDK_CLIENT_EVERY == 0
        tag, goal = self.goal(project, self._longest_task if uses_sdk else dice.randint(1, self._longest_task))
        owner = Witness(project, session, tag)
        if uses_sdk:
            self._watch(lane, owner, sys.executable, "-P", SDK_CLIENT, session, goal, tag, self.token(f"hint {tag}"))
        else:
            self._watch(lane, owner, TEATRO, "--yolo", "--jsonl", "--session", session, goal)
        if not owner.killed or (roll := dice.random()) < 0.2:
            return not owner.killed
        visitor = Witness(project, session)
        if roll < 0.4:
            visitor.asked.append(("cancel", ""))
            self._watch(lane, visitor, TEATRO, "cancel", session)
        elif uses_sdk:
            self._watch(lane, visitor, sys.executable, "-P", SDK_CLIENT, session)
        else:
            self._watch(lane, visitor, TEATRO, "attach", session, "--jsonl")
        return visitor.code == 0

    def _watch(self, lane, witness, *command):
        self._record.witnesses.append(witness)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.starting:
            process = subprocess.Popen(
                command, cwd=witness.project, env=self._stage.env, start_new_session=True, **pipes
            )
            self.running[process] = (lane, witness)
        with process:
            for line in process.stdout:
                if line.startswith(b"{") and line.endswith(b"\n"):  # a kill can cut the last one
                    self._take(lane, witness, json.loads(line))
            witness.stderr = process.stderr.read().decode()
        witness.code = process.returncode
        witness.killed = process.returncode == -9 or KILLED in witness.stderr
        del self.running[process]
        self.progress[lane] += 1

    def _take(self, lane, witness, said):
        if "type" in said:
            witness.events.append(said)
            self.progress[lane] += "seq" in said
        for kind in said.keys() & {"asked", "confirmed"}:
            getattr(witness, kind).append(tuple(said[kind]))
