"""A user's machine in miniature: a home folder, a project and the real `teatro` command."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import teatro
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import CAN_FORK, stop_all

TEATRO = str(Path(sys.executable).with_name("teatro"))
PATIENCE = 60
# With a language server in reach, any edit of a source file would start it, at a cost of seconds.
PLAIN_PATH = ":".join(folder for folder in os.get_exec_path() if not folder.endswith("node_modules/.bin"))
# macOS has no setsid, and its sed takes other options.
SETSID = "perl -MPOSIX -e 'setsid; exec @ARGV'"
EDIT_IN_PLACE = "perl -pi -e"
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="here no process is forked from the supervisor")

# A suite that is started with `&` or nohup ignores these, and so would every command that a test signals.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def eventually(condition, what="the condition"):
    """For a change that announces itself in no way, such as the end of a process that is not our child."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE, f"gave up waiting for {what}"
        time.sleep(min(0.01 + waited / 4, 0.2))  # Many conditions start a process, which the other tests pay for.
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def processes_with(marker):
    """Those whose command line holds `marker`, which works through a sandbox's own process numbers."""
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or ())]


class Stage:
    """`env` may be changed freely before a command."""

    def __init__(self, user_home, project, model):
        self.user_home, self.project, self.model = user_home, project, model
        self.home = user_home / ".teatro"
        user_home.mkdir(exist_ok=True)
        (project / ".git").mkdir(parents=True, exist_ok=True)
        self.env = {
            "HOME": str(user_home),
            "PATH": PLAIN_PATH,
            "LANG": "C.UTF-8",
            "TEATRO_DEBUG": "1",
            "TEATRO_NO_PROBE": "1",
            "TEATRO_BASE_URL": model.url,
            "TEATRO_MODEL": "scripted",
            "TEATRO_APPROVALS": "ask",  # A test of the default level removes this.
            "TEATRO_SPAWN": os.environ.get("TEATRO_SPAWN", ""),
        }
        self._started = []

    def add_npm_programs(self):
        self.env["PATH"] = os.environ["PATH"]

    def start(self, *arguments, cwd=None, stdin=subprocess.DEVNULL, **options):
        """With no controlling terminal, so that nothing is asked of whoever runs the tests."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        command = [TEATRO, *map(str, arguments)]
        self._started.append(
            subprocess.Popen(command, cwd=cwd or self.project, env=self.env, stdin=stdin, **pipes | options)
        )
        return self._started[-1]

    def run(self, *arguments, input=None, expect=0, cwd=None):
        """`expect` is the exit code, or None for any."""
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        return self.finish(self.start(*arguments, cwd=cwd, stdin=stdin), input, expect)

    def finish(self, process, input=None, expect=0):
        out, err = process.communicate(input, timeout=PATIENCE)
        assert "Traceback" not in err, err
        assert expect is None or process.returncode == expect, (process.returncode, out[-2000:], err[-2000:], self.log)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def events(self, session=""):
        return [
            json.loads(line)
            for line in self.run("attach", *filter(None, [str(session)]), "--jsonl").stdout.split("\n")[:-1]
        ]

    def client(self):
        return teatro.Client(self.project, self.env)

    def pids(self):
        with self.client() as client:
            # A client that has ended stays listed for up to a second.
            return {process.role: process.pid for process in client.processes() if process.role != "client"}

    def stored(self, but=()):
        """The content of the home's files, `but` for some paths. Teatro may still be removing temporary ones."""
        contents = []
        for folder, _, names in os.walk(self.home):
            for path in filter(Path.is_file, (Path(folder, name) for name in names)):
                if not any(part in f"/{path.relative_to(self.home)}" for part in but):
                    with contextlib.suppress(FileNotFoundError):
                        contents.append(path.read_bytes())
        assert contents
        return b"".join(contents)

    @property
    def log(self):
        path = self.home / "logs" / "teatro.log"
        return path.read_text()[-3000:] if path.exists() else ""

    def end_commands(self):
        for process in self._started:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()

    def stop(self):
        self.end_commands()
        stop_all(Home(str(self.home)))
