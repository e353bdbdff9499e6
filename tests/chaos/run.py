"""One chaos run: the storm, then a calm in which everything must come to rest."""

import contextlib
import os
import random
import re
import signal
import string
import time

import psutil

import teatro
from teatro_core.messages.events import HistoryCompacted, HistoryMasked
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import stop_all
from tests.chaos import evidence, machine
from tests.chaos.faults import AIMED, RELAY, FaultInjector
from tests.chaos.lanes import Lanes
from tests.chaos.projects import MCP_SERVER, Projects
from tests.chaos.random_model import STUCK, RandomModel
from tests.chaos.record import Fault, Record
from tests.chaos.servers import Servers
from tests.support.stage import Stage

PATIENCE = 60
MAX_REQUESTS_BETWEEN_FAULTS = 4
LOOKAHEAD = 8  # A fault that has nothing to strike yet lets those behind it go first.
AIM_SECONDS = 20  # A fault that waits for a rare moment then gives its place to another.
CALM_EVERY = 50  # faults. Any restart makes everyone repeat their requests, which would hide a task that hangs.
NOTE_RUNS_EVERY = 17  # faults
EVENTS_IN_A_STEP = 3
JOB = re.compile(r"\(sleep 600\.(\d+)\)")


class Run:
    def __init__(self, seed, folder, disk, size):
        """The home is in `folder`/user, which is on `disk` if there is one."""
        record = self.record = Record("".join(random.Random(seed).choices(string.ascii_letters, k=12)))
        self._seed, self._size, self._children = seed, size, machine.Children()
        self._model = RandomModel(seed, record, folder / "tmp" / "ledger")
        stage = self._stage = Stage(folder / "user", folder / "projects", self._model)
        self._projects = Projects(seed, record, stage, self._children, folder)
        self._servers = Servers(record, stage, self._children, self._projects, folder, size)
        self._lanes = Lanes(seed, record, stage, self._children, self._projects, self._servers, size)
        # This process may be the one to restart the supervisor, whose relays then log in at its HOME.
        os.environ.update({name: stage.env[name] for name in ("HOME", "TMPDIR")})
        self._usher = stage.client()
        self._injector = FaultInjector(record, stage, self._children, self._lanes, self._servers, self._usher, disk)

    def perform(self, faults, only):
        try:
            machine.watch_for_standstills(self.record.standstills)
            self._stage.run("vault", "add", "signing", input=self._projects.vault_secret)
            self._stage.run("mcp", "status", cwd=self._projects.for_lane("mcp"))  # A task waits only briefly for it.
            self._servers.open()
            self._await("the workers and the daemon to start", lambda: self._servers.are_up)
            self._lanes.open()
            self._await("the first scheduled run", self._servers.has_run_its_schedule)
            for count in range(1, len(self._size.lanes) + 1):
                self._await("each lane's first task", lambda count=count: len(self._lanes.ready) >= count)
            self._lanes.storm.set()
            self._storm(faults, only)
            self._lanes.close()
            self._await("the last faults to end", lambda: self._injector.is_calm and self._servers.are_up)
            self._servers.disable_schedule()
            if self._size.partings and not self.record.stalls:
                self._part_with_clients()
            if not self.record.stalls:
                self._await("the lanes to end", lambda: not self._lanes.is_playing and not self._running())
                self._await("the last scheduled run to end", lambda: not self._servers.note_scheduled_runs())
            self._servers.close()
            if self.record.stalls:  # what the journals hold may tell why
                self._servers.note_scheduled_runs()
                self.record.faults.append(Fault("kill everything", time.time()))
                machine.kill_descendants()
            self._gather()
        finally:
            self._lanes.close()
            self._servers.close()
            machine.kill_descendants()
            self._children.reap_orphans()
            self._model.close()

    def _storm(self, faults, only):
        """The seed fixes which faults come. They are paced by the tasks' progress, and so by the machine."""
        order, dice = random.Random(f"{self._seed} order"), random.Random(f"{self._seed} details")
        kinds = {kind: way for kind, way in self._injector.kinds.items() if re.search(only, kind)}
        plan = [*kinds, *order.choices([*kinds], [weight for weight, _ in kinds.values()], k=faults)][:faults]
        order.shuffle(plan)

        def strike_next():
            kind = next((kind for kind in dict.fromkeys(plan[:LOOKAHEAD]) if self._injector.strike(kind, dice)), None)
            if kind:
                plan.remove(kind)
            return kind

        unaimed = [kind for kind in kinds if not AIMED.search(kind)]
        for count in range(1, faults + 1):
            if not _comes_true(strike_next, AIM_SECONDS):
                if unaimed and AIMED.search(plan[0]):
                    self.record.replaced.append(plan[0])
                    plan[0] = dice.choice(unaimed)
                self._await(f"a chance to {plan[0]}", strike_next)
            due = len(self.record.requests) + max(0, order.randint(-4, MAX_REQUESTS_BETWEEN_FAULTS))
            self._await("the model to be asked again", lambda due=due: len(self.record.requests) >= due)
            if count % NOTE_RUNS_EVERY == 0:
                with contextlib.suppress(teatro.TeatroError):  # The disk is full.
                    self._servers.note_scheduled_runs()
            if count % CALM_EVERY == 0:
                self._calm()
            if self.record.stalls or self.record.leftovers:
                return

    def _calm(self):
        self._await("the faults to end", lambda: self._injector.is_calm and self._servers.are_up)
        self._await_progress()
        self._expect_none("after its session had closed", self._jobs_of_closed_sessions)
        self._expect_none("beside another MCP server", lambda: machine.running(MCP_SERVER)[1:])
        self._servers.note_scheduled_runs()
        self._children.reap_orphans()

    def _await_progress(self):
        before = self._lanes.progress.copy()

        def idle():
            paused = {lane for lane, (witness, _) in self._lanes.running.copy().items() if witness.pauses}
            moved = {lane for lane, seen in self._lanes.progress.items() if seen >= before[lane] + EVENTS_IN_A_STEP}
            resting = {lane for lane, kind in enumerate(self._size.lanes) if kind in self._size.resting}
            return before.keys() - paused - moved - resting

        if not self._await("every task to take a step", lambda: not idle()):
            self._name_the_stalled(idle())

    def _name_the_stalled(self, lanes):
        for lane, (witness, process) in self._lanes.running.copy().items():
            if lane in lanes:
                client = [machine.describe(each) for each in machine.own([process.pid] if process else [])]
                self.record.stalls.append(
                    f"{witness.session} in {client}, whose last events were {witness.events[-2:]}"
                )

    def _part_with_clients(self):
        """Faults restart a task's five seconds of grace, so these are tried in the calm."""
        stage, project = self._stage, self._projects.for_lane("partings")

        def start(name, *flags):
            return stage.start("--yolo", "--session", name, *flags, f"{STUCK}, {name}", cwd=project)

        with teatro.Client(project, stage.env) as client:

            def statuses():
                return {session.name: session.status for session in client.sessions()}

            def stuck():
                return [request for request in self.record.requests if STUCK in request.name and request.turns]

            suspended, killed, _ = start("suspended"), start("killed"), start("detached", "--detach")
            self._await("three tasks to get stuck", lambda: len({each.name for each in stuck()}) >= 3)
            suspended.send_signal(signal.SIGTSTP)
            killed.kill()
            self._await("the task of a killed client to end", lambda: statuses().get("killed") != "running")
            if not self._await("the lanes to end", lambda: not self._lanes.is_playing and len(self._running()) <= 2):
                self._name_the_stalled(self._lanes.progress)
            self._await("cancelled requests to be closed", lambda: len(self._model.streams) <= 2)
            self._model.released = True
            suspended.send_signal(signal.SIGCONT)
            self._await("the other two to end", lambda: "running" not in statuses().values())
            self.record.partings = statuses()
        stage.end_commands()

    def _live(self):
        return [live.info for live in self._usher.complete(self._usher.operations.live())]

    def _running(self):
        return [info for info in self._live() if info.is_live]

    def _jobs_of_closed_sessions(self):
        """The executor's next death would end them, so they are looked for in each calm."""
        jobs = [
            (process, found[1]) for process in machine.descendants() if (found := JOB.search(machine.describe(process)))
        ]
        names = {name for info in self._live() for name in (info.name, info.title)}
        open_goals = {witness.goal for witness in self.record.witnesses.copy() if witness.session in names}
        return [process for process, number in jobs if f"goal{number}" not in open_goals]

    def _gather(self):
        record, stage = self.record, self._stage
        for project in sorted(self._projects.folders):
            sessions = list(evidence.stored_sessions(stage, project))
            record.sessions += sessions
            with teatro.Client(project, stage.env) as client:
                for session in sessions:
                    if session.name.startswith("lane") and session.events[-1].get("status") != "done":
                        goal = self._projects.goal(project, "continued", 0)[1]
                        options = session.events[0]["options"]
                        as_before = {"text_tools": options["models"][0]["textTools"] or None, "resume": session.number}
                        going_on = client.start(goal, options["interactive"], **as_before)
                        if any(isinstance(event, HistoryMasked | HistoryCompacted) for event in going_on):
                            record.shrunk.add(session.name)
                        result = going_on.result()
                        going_on.leave()
                        record.continued[session.name] = f"{result.status} {result.error or ''}".strip()
        evidence.read_work(record, stage, self._projects)
        self._expect_none("after its session had closed", self._jobs_of_closed_sessions)
        for number in self._servers.workers.copy():
            self._servers.search_worker(number)
        self._servers.stop()
        self._await("the workers and the daemon to stop", lambda: self._servers.have_ended)
        self._expect_none("with no task running", self._strays)
        self._usher.close()
        stop_all(Home(str(stage.home)))
        self._expect_none("after the stop", machine.descendants)
        evidence.read_home(record, stage)

    def _strays(self):
        """Teatro keeps its actors, two forks and a relay for the next command, and an MCP server with its guard."""
        pids = {process.role: process.pid for process in self._usher.processes() if process.role != "client"}
        supervisor = psutil.Process(pids["supervisor"])
        own = [supervisor, *machine.forks_of(supervisor)][: len(pids) + 2]
        # A relay cannot tell a killed laptop from a sleeping one, so it waits for it until Teatro stops.
        absent = sum(x.code == -9 and self.record.kinds.get(x.goal) == "remote" for x in self.record.witnesses)
        own += machine.running(RELAY)[: 1 + absent] + psutil.Process(pids["mcp"]).children()[:2]
        return [process for process in machine.descendants() if process not in own]

    def _expect_none(self, when, find):
        if not _comes_true(lambda: not find()):
            self.record.leftovers += [f"{when}: {machine.describe(process)}" for process in find()]

    def _await(self, what, condition):
        if not (came := _comes_true(condition)):
            self.record.stalls.append(f"{what}, after {[fault.kind for fault in self.record.faults[-5:]]}")
        return came


def _comes_true(condition, patience=PATIENCE):
    """Time in which a busy machine did not run this process does not count, since Teatro did not run then either."""
    waited, last = 0, time.monotonic()
    while not condition():
        if waited > patience:
            return False
        time.sleep(min(0.02 + waited / 20, 0.25))
        waited, last = waited + min(time.monotonic() - last, 1), time.monotonic()
    return True
