"""The workers and the daemon, which a chaos run restarts as a service manager would, and the links to them."""

import json
import re
import signal
import subprocess
import threading
import time

import teatro
from teatro.services.schedules.service import ScheduleService
from teatro_actors.executor.worker.copies import UNSENT
from tests.chaos import machine
from tests.chaos.evidence import marks_below
from tests.chaos.record import SCHEDULE_SECONDS, WorkerLife
from tests.support.link import Link
from tests.support.stage import PLAIN_PATH, TEATRO, Stage

SCHEDULE = "duty"


class MovableLink(Link):
    """It has no target until it is given one, so it never reaches a port that its server has given up."""

    def __init__(self):
        super().__init__("http://127.0.0.1:0")

    def aim_at(self, url):
        self._target = ("127.0.0.1", int(url.rpartition(":")[2]))

    @property
    def address(self):
        return self.url.replace("http", "tcp")


class Servers:
    """`workers` has each living worker's process by its number, and `worker_links` its way to the broker."""

    def __init__(self, record, stage, children, projects, folder, size):
        self.workers, self.daemon, self.daemon_token = {}, None, ""
        self.worker_links = [MovableLink() for _ in range(size.workers)]
        self.laptop_link, self.web_link = MovableLink(), MovableLink()
        self.laptop = Stage(folder / "laptop", folder / "laptop" / "here", stage.model)
        self.project, self._ledger = projects.for_lane("web"), projects.ledger
        self._record, self._stage, self._children, self._folder = record, stage, children, folder
        self._lease, self._is_closing, self._keepers = size.lease, False, []

    def open(self):
        stage = self._stage
        # A remote command gets its environment from the login shell.
        exports = "".join(f"export {name}='{value}'\n" for name, value in stage.env.items())
        for name in (".profile", ".zprofile"):
            (stage.user_home / name).write_text(exports)
        address = stage.json("broker", "listen", "tcp://127.0.0.1:0", "--lease", self._lease)["address"]
        for link in (self.laptop_link, *self.worker_links):
            link.aim_at(address)
        ticket = stage.run("invite", "client", "--address", self.laptop_link.address).stdout
        self.laptop.run("remote", "add", "desk", "-", input=ticket)
        for number, link in enumerate(self.worker_links):
            self._keep(
                self._run_worker, number, stage.run("invite", "worker", "--pool", "--address", link.address).stdout
            )
        self._record.kinds["goal0"] = "schedule"
        cron = f"*/{SCHEDULE_SECONDS} * * * * *"
        rules = (f"--allow=bash {pattern}" for pattern in ("echo", "> notes/", f"> {self._ledger}/"))
        duty = ("Take 1 steps as goal0.", "--cron", cron, "--timezone", "UTC", *rules)
        stage.run("schedule", "add", SCHEDULE, *duty, cwd=self.project)
        self._keep(self._run_daemon)

    @property
    def are_up(self):
        connected = [life for life in self._record.workers.copy() if life.is_up]
        return bool(self.daemon) and len(connected) == len(self.worker_links)

    def note_scheduled_runs(self):
        """The scheduler keeps only the latest, so this is called often. Returns those that are open."""
        with teatro.Client(self.project, self._stage.env) as client:
            runs = client.complete(ScheduleService(client.operations).runs(SCHEDULE, 100))
        self._record.runs |= {run.task: run for run in runs}
        return [run for run in runs if run.status in ("due", "running")]

    def has_run_its_schedule(self):
        self.note_scheduled_runs()
        return any(run.status == "done" for run in self._record.runs.values())

    def disable_schedule(self):
        self._stage.run("schedule", "disable", SCHEDULE, cwd=self.project)

    def close(self):
        self._is_closing = True

    def stop(self):
        self.close()
        machine.signal_all([*self.workers.copy().values(), *filter(None, [self.daemon])], signal.SIGTERM)

    @property
    def have_ended(self):
        return not any(keeper.is_alive() for keeper in self._keepers)

    def _keep(self, run, *arguments):
        def again_and_again():
            while not self._is_closing:
                run(*arguments)

        self._keepers.append(threading.Thread(target=again_and_again, daemon=True))
        self._keepers[-1].start()

    def _run_worker(self, number, ticket):
        home, life = self._folder / f"worker{number}", WorkerLife(number)
        home.mkdir(exist_ok=True)
        env = {"HOME": str(home), "PATH": PLAIN_PATH, "LANG": "C.UTF-8", "TMPDIR": self._stage.env["TMPDIR"]}
        options = {"cwd": "/", "env": env | {"TEATRO_TICKET": ticket}, "stderr": subprocess.STDOUT, "text": True}
        self._record.workers.append(life)
        with self._children.run([TEATRO, "worker", "--label", "pool", "--capacity", "4"], **options) as process:
            for line in process.stdout:
                life.output += line
                if (found := re.search(r"(\w+) is connected", line)) and not life.id:
                    life.id, life.connected = found[1], time.time()
                    self.workers |= dict(zip([number], machine.own([process.pid]), strict=False))
        self.workers.pop(number, None)
        life.code, life.ended = process.returncode, time.time()
        self.search_worker(number)  # Its next start removes its copies.

    def search_worker(self, number):
        """Notes each file on a worker's machine that holds a secret, and the work that it keeps."""
        for unsent in (self._folder / f"worker{number}").glob(f".local/share/teatro/workers/*/*/{UNSENT}"):
            self._record.kept_on_workers.update(*marks_below(unsent.parent).values())
        for path, data in machine.files_below(self._folder / f"worker{number}"):
            if self._record.dye.encode() in data:
                self._record.written[path] = data
            if path.endswith("/signing"):
                self._record.withheld += b"teatro_withheld_" in data

    def _run_daemon(self):
        command = [TEATRO, "daemon", "start", "--port", "0", "--json"]
        with self._children.run(command, cwd=self.project, env=self._stage.env, text=True) as process:
            said = process.communicate()[0]
        if process.returncode:  # It was killed as it started, or the disk is full.
            time.sleep(0.1)
            return
        status = json.loads(said)
        self.daemon_token = status["token"]
        self.web_link.aim_at(status["url"])
        while found := machine.own([status["pid"]]):
            self.daemon = found[0]
            machine.await_end(self.daemon)
        self.daemon = None
        self.web_link.aim_at(":0")
