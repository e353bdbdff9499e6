"""Real terminals: panes of a tmux server of the test's own, each with a shell in it."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.support.stage import PATIENCE, TEATRO, eventually

SHELL_PROMPT = "shell$"
SETTINGS = """\
set -g status off
set -g history-limit 50000
set -g escape-time 0
set -g set-clipboard on
set -g default-terminal tmux-256color
"""


def on_a_pty(*command, **options):
    """The process, and the other end of its controlling terminal. `pty.fork` is unsafe once threads run."""
    ours, theirs = os.openpty()
    login = [sys.executable, "-SI", "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    with open(theirs) as terminal:
        return subprocess.Popen([*login, *command], stdin=terminal, **options), ours


class Tmux:
    """A context manager. Its panes start in the stage's project, with its environment and `teatro` on the PATH."""

    def __init__(self, stage):
        self._program = shutil.which("tmux") or pytest.skip("tmux is not installed")
        self._stage = stage
        self._folder = Path(tempfile.mkdtemp(prefix="tmux"))  # a socket's path must be short
        self._numbers = itertools.count()
        (self._folder / "settings").write_text(SETTINGS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("kill-server", check=False)
        shutil.rmtree(self._folder)

    def run(self, *arguments, input=None, check=True):
        command = [self._program, "-u", "-S", self._folder / "socket", "-f", self._folder / "settings", *arguments]
        options = {"env": self._stage.env, "input": input, "capture_output": True, "timeout": PATIENCE}
        return subprocess.run(list(map(str, command)), check=check, **options).stdout.decode()

    def open(self, line="", columns=100, rows=30, cwd=None):
        """A new terminal, in which `line` is typed at the shell."""
        name, env = f"t{next(self._numbers)}", self._stage.env
        variables = env | {"PS1": f"{SHELL_PROMPT} ", "PATH": f"{Path(TEATRO).parent}:{env['PATH']}", "HISTFILE": ""}
        shell = ["env", *(f"{key}={value}" for key, value in variables.items()), "bash", "--norc", "--noprofile"]
        self.run("new-session", "-d", "-s", name, "-x", columns, "-y", rows, "-c", cwd or self._stage.project, *shell)
        terminal = Terminal(self, name)
        terminal.await_shell()
        if line:
            terminal.send(line)
        return terminal


class Terminal:
    def __init__(self, tmux, name):
        self.tmux, self._name = tmux, name

    def _run(self, command, *arguments):
        return self.tmux.run(command, "-t", self._name, *arguments)

    def press(self, *keys):
        """By tmux's names, such as Enter, Escape and C-c."""
        self._run("send-keys", *keys)

    def type(self, text):
        self._run("send-keys", "-l", "--", text)

    def send(self, line):
        self.type(line + "\r")

    def paste(self, text, bracketed=True):
        self.tmux.run("load-buffer", "-", input=text.encode())
        self._run("paste-buffer", "-d", *["-p"] * bracketed)

    def resize(self, columns, rows):
        self._run("resize-window", "-x", columns, "-y", rows)

    def variable(self, name):
        return self._run("display-message", "-p", f"#{{{name}}}").strip()

    @property
    def screen(self):
        return self._run("capture-pane", "-p").rstrip()

    @property
    def text(self):
        """The scrollback and the screen, with the rows that the terminal wrapped joined again."""
        return "\n".join(line.rstrip() for line in self._run("capture-pane", "-pJ", "-S", "-").rstrip().split("\n"))

    @property
    def program(self):
        """The process that the shell runs."""
        return eventually(psutil.Process(int(self.variable("pane_pid"))).children)[0]

    def await_that(self, holds, what="a change"):
        start = time.monotonic()
        while not holds(text := self.text):
            waited = time.monotonic() - start
            assert waited < PATIENCE / 2, f"gave up waiting for {what}. The terminal shows:\n{text[-3000:]}"
            time.sleep(min(0.03 + waited / 4, 0.1))
        return text

    def await_text(self, wanted, times=1):
        return self.await_that(lambda text: text.count(wanted) >= times, repr(wanted))

    def await_gone(self, unwanted):
        return self.await_that(lambda text: unwanted not in text, f"the end of {unwanted!r}")

    def await_shell(self):
        return self.await_that(lambda text: text.endswith(SHELL_PROMPT), "the shell")

    def screenshot(self, path):
        """The screen as a PNG file. It needs Pillow and the DejaVu fonts."""
        from tests.support.picture import draw_screen

        x, y, shown, columns = map(int, map(self.variable, ("cursor_x", "cursor_y", "cursor_flag", "pane_width")))
        draw_screen(self._run("capture-pane", "-peN"), columns, (x, y) if shown else None).save(path, optimize=True)
