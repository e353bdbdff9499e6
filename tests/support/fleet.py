"""A listening broker and real `teatro worker` processes, each with a user folder of its own."""

import os
import subprocess

from tests.support.stage import PLAIN_PATH, TEATRO, eventually


class Fleet:
    """`stage` is the user's machine. The workers' folders are below `folder`."""

    def __init__(self, stage, folder, address="127.0.0.1", lease=15):
        self.stage, self.folder, self.processes = stage, folder, []
        stage.run("broker", "listen", f"tcp://{address}:0", "--lease", lease)
        self.ticket = stage.run("invite", "worker", "--pool").stdout.strip()

    def start(self, *arguments, prefix=(), **variables):
        """The process has its user folder as `home`. `prefix` is a command that runs it."""
        home = self.folder / f"worker-{os.urandom(3).hex()}"
        home.mkdir(parents=True)
        environment = {"HOME": str(home), "PATH": PLAIN_PATH, "TEATRO_TICKET": self.ticket, "LANG": "C.UTF-8"}
        with open(f"{home}.log", "w") as log:
            command = [*prefix, TEATRO, "worker", *map(str, arguments)]
            process = subprocess.Popen(command, env=environment | variables, cwd="/", stdout=log, stderr=log)
        process.home, process.log = home, home.with_suffix(".log")
        self.processes.append(process)
        return process

    def add(self, *arguments, **options):
        """Starts a worker, and waits until the broker has it."""
        return self.connected(self.start(*arguments, **options))

    def connected(self, process):
        eventually(lambda: process.poll() is not None or "is connected" in process.log.read_text(), "the worker")
        assert process.poll() is None, process.log.read_text()
        process.id = process.log.read_text().partition(" is connected")[0].split()[-1]
        return process

    def dismiss(self, processes):
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.wait(10)
            finally:
                process.kill()
            assert "Traceback" not in (log := process.log.read_text()) and 'File "' not in log, log
