"""Types the guides' examples into a terminal, and looks for the lines that they show."""

import json
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from teatro_core.runtime.home import Home
from teatro_lib import sandbox_support
from tests.support.mcp_setup import program
from tests.support.model import Reply, bash, call
from tests.support.repository import git, start_repository, write
from tests.support.stage import TEATRO, eventually
from tests.support.terminal import SHELL_PROMPT, Tmux

DOCS = Path(__file__).parent.parent / "docs"
CART = {
    "cart.py": "def total(prices):\n    return sum(prices[1:])\n",
    "check.py": "from cart import total\nassert total([2, 3]) == 5\n",
    ".gitignore": "__pycache__\n",
}
FIX = call("edit_file", path="cart.py", edits=[{"find": "prices[1:]", "replace": "prices"}])
# The page on merging names the project's first session. A hook's restriction outlasts its file.
FIRST, LAST = "merging.md", "hooks.md"
# For a command that takes the terminal: what it shows once it is ready, and the key that leaves it.
SCREENS = {"teatro": (" · agent", "C-d"), "teatro tasks": ("q leave", "q")}
EXIT_CODES = {"Nothing was run": "3", "nobody approved it": "5"}  # by what an example shows first
PARTS = 3  # These can run side by side.


@pytest.fixture
def user(own_stage):
    """A user with the default settings."""
    if failure := sandbox_support.probe(Home(str(own_stage.project / "probe"))).failure:
        pytest.skip(f"the guides need a full sandbox: {failure}")
    del own_stage.env["TEATRO_APPROVALS"]
    yield own_stage
    own_stage.run("daemon", "stop", "--all")  # A daemon that an example started would bring the broker back.


def steps(block):
    """Splits a `console` block into each line to type, with the lines that it shows."""
    return [step.splitlines() for step in re.split(r"(?m)^\$ ", block)[1:]]


def enter(terminal, line, shown=(), meanwhile=lambda: None):
    seen = terminal.text.count(SHELL_PROMPT)
    terminal.send(line)
    meanwhile()
    text = terminal.await_that(lambda text: text.count(SHELL_PROMPT) > seen, f"the end of {line}")
    output, _, code = text.split(SHELL_PROMPT)[seen].strip().rpartition("\n")
    assert code == next((code for words, code in EXIT_CODES.items() if shown and words in shown[0]), "0"), output
    printed = (row.split() for row in output.splitlines())
    assert [row for row in shown if row.split() not in printed] == [], output


def follow(terminal, page, before=lambda line: None):
    blocks = re.findall(r"(?s)```console\n(.*?)```", (DOCS / page).read_text())
    assert blocks
    for line, *shown in steps("".join(blocks)):
        before(line)
        enter(terminal, line, shown)


def test_the_first_pages_work_as_they_are_written(user, model):
    def play(line):
        if line.startswith('teatro "'):
            said = "total() skipped the first price. The check passes now."
            model.play(call("read_file", path="cart.py"), FIX, bash("python3 check.py"), said)
        elif line == "teatro review":
            assert model.requests[-1].results[-1] == "[No output]"
            model.play('{"findings": []}')

    with Tmux(user) as tmux:
        terminal = tmux.open(f"PS1='$? {SHELL_PROMPT} '", columns=160, cwd=user.user_home)
        terminal.await_text(f"0 {SHELL_PROMPT}")
        follow(terminal, "getting-started.md", play)
        project = user.user_home / "cart"
        (project / "CLAUDE.md").write_text("Keep functions short.\n")
        (project / ".claude").mkdir()
        (project / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": ["Bash(git push *)"]}}))
        follow(terminal, "switching.md")
        follow(terminal, "troubleshooting.md")


def given(words, reply):
    """A move that gives its reply only if the model was sent these words."""
    return lambda request: reply if words in request.body.decode() else f"I was not sent: {words}"


def scripts(model):
    """What the model does, by a part of the line that asks it."""
    finding = {"file": "cart.py", "line": 2, "severity": "high", "title": "total() skips the first two prices"}
    connect = f"python3 -c \"import urllib.request as web; web.urlopen('{model.url}')\""
    return {
        "fails. Fix the bug": [FIX, given("Edited", "total() skipped the first price. The check passes now.")],
        "--worktree": [FIX, "Fixed."],
        "and commit it": [Reply(calls=[*FIX.calls, *bash("git commit -qam 'Count the first price'").calls]), "Done."],
        "commit message": [given("-    return sum(prices[1:])", "Count the first price in total()")],
        "in the background": [
            call("bash", command="python3 check.py", background=True),
            call("bash", command="", job=1, action="wait"),
            given("AssertionError", "It fails with an AssertionError."),
        ],
        "rename parse()": [call("write_file", path="../library/reader.py", content="def read(): ...\n"), "Done."],
        "teatro review": [given("prices[2:]", json.dumps({"findings": [finding | {"detail": ""}]}))],
        "price list": [bash(connect), given("approv", "I could not connect, since nobody approved it.")],
        "how do we release": [given("templates/notes.md", "Run make test, and then fill in the notes.")],
        "the auditor": [
            lambda request: "Nothing." if b"You audit code" in request.body else call("subagent_auditor", query="Go."),
            given("Nothing.", "The auditor found nothing."),
        ],
        "deploy the shop": [bash("make deploy"), given("CI deploys", "I was refused: CI deploys this project.")],
        "schedule run": [given("Sum up yesterday", "There was one commit.")],
    }


def add_stand_ins(user, model):
    """Puts local programs in place of all that an example would fetch, open or log in to."""
    server = program()
    folder = user.user_home / ".local/bin"
    programs = {
        "npx": f"exec {shlex.join([server['command'], *server['args']])}",
        "docker": 'test "$1" = run',
        "browser": "",
        "ssh": 'for last; do :; done; cd && exec sh -c "$last"',
        "teatro": f'exec {TEATRO} "$@"',
    }
    for name, line in programs.items():
        write(folder, {name: f"#!/bin/sh\n{line}\n"})
        (folder / name).chmod(0o755)
    user.env |= {"PATH": f"{folder}:{user.env['PATH']}", "BROWSER": "browser", "SHELL": "/bin/sh"}
    user.env["OLLAMA_HOST"] = model.url.removesuffix("/v1")
    write(user.user_home, {".profile": f"export TEATRO_BASE_URL={model.url} TEATRO_MODEL=scripted\n"})
    (user.user_home / "code").mkdir()
    (user.user_home / "code/shop").symlink_to(user.project)
    (user.project.parent / "library").mkdir()


def guides():
    section = (DOCS / "README.md").read_text().partition("## Guides")[2].partition("\n## ")[0]
    pages = re.findall(r"\]\((\S+\.md)\)", section)
    return sorted(pages, key=lambda page: (page != FIRST, page == LAST))


class Reader:
    """Does what the opening of each guide says, in one terminal and one project."""

    def __init__(self, user, model, terminal, webhook):
        self.user, self.model, self.terminal, self.webhook = user, model, terminal, webhook

    def follow(self, page):
        opening = (DOCS / page).read_text().partition("\n## ")[0]
        assert opening.index("```") < 100, f"{page} does not open with an example"
        blocks = re.findall(r"(?ms)^(?:(?:Save this as|Add this to) `(\S+)`:\n\n)?```(\w+)\n(.*?)^```", opening)
        assert blocks, page
        for path, language, body in blocks:
            if path:
                write(self.user.project, {path: body})
            elif language == "python":
                self.run_python(body)
            elif language == "json":
                self.start_agent(json.loads(body)["agent_servers"]["Teatro"])
            else:
                lines = [[line] for line in body.splitlines() if line and not line.startswith("#")]
                for line, *shown in steps(body) if language == "console" else lines:
                    self.type(line, shown)

    def play(self, line):
        self.model.play(*next((moves for part, moves in scripts(self.model).items() if part in line), ["Done."]))

    def run_python(self, source):
        self.play(source)
        assert self.run(sys.executable, "-c", source).startswith("done total() skipped")

    def start_agent(self, entry):
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
        assert entry["command"] == "teatro"
        agent = self.user.start(*entry["args"], stdin=subprocess.PIPE)
        print(json.dumps(request), file=agent.stdin, flush=True)
        assert json.loads(agent.stdout.readline())["result"]["protocolVersion"] == 1
        self.user.finish(agent)

    def run(self, *command):
        where = {"cwd": self.user.project, "env": self.user.env}
        return subprocess.run(command, check=True, capture_output=True, text=True, **where).stdout

    def type(self, line, shown):
        self.play(line)
        terminal, command = self.terminal, line.partition("  #")[0].strip()
        # Nothing may listen beyond this machine or on a fixed port, or post to a real service.
        line = line.replace("0.0.0.0:7411", "127.0.0.1:0").replace("https://ntfy.sh", self.webhook)
        if command in SCREENS:
            enter(terminal, line, meanwhile=lambda: self.leave_screen(*SCREENS[command]))
        elif command.endswith("&"):
            enter(terminal, f"{line[:-1]} > ~/job.log 2>&1 &")
            log = self.user.user_home / "job.log"
            eventually(lambda: log.exists() and re.search("is connected|Listening to", log.read_text()), command)
        else:
            enter(terminal, line, shown)
        if "--detach" in command:
            self.user.run("attach")

    def leave_screen(self, ready, key):
        self.terminal.await_that(lambda _: ready in self.terminal.screen, ready)
        self.terminal.press(key)

    def reset(self):
        """Takes back what a guide changed, except for its sessions."""
        if (self.user.user_home / "job.log").exists():
            enter(self.terminal, "kill $!; wait")
        git(self.user.project, "reset", "-q", "--hard", "start")
        git(self.user.project, "clean", "-qfdx")
        for path in ("job.log", ".teatro/config.json", ".teatro/providers.json", ".teatro/mcp.json"):
            (self.user.user_home / path).unlink(missing_ok=True)


@pytest.mark.timeout(600)  # Each of its many commands has a limit of its own.
@pytest.mark.parametrize("part", range(PARTS))
def test_the_opening_example_of_each_guide_runs(user, model, part):
    user.project = user.project.with_name("cart")
    user.project.mkdir()
    git(start_repository(user, CART), "tag", "start")
    add_stand_ins(user, model)
    with socket.create_server(("127.0.0.1", 0)) as chat_service, socket.socket() as closed, Tmux(user) as tmux:
        closed.bind(("127.0.0.1", 0))
        channel = program("--channel", chat_service.getsockname()[1])
        source = f"import os\nos.execv({channel['command']!r}, {[channel['command'], *channel['args']]!r})\n"
        write(user.user_home, {"chat_server.py": source})
        terminal = tmux.open(f"PS1='$? {SHELL_PROMPT} '", columns=160)
        terminal.await_text(f"0 {SHELL_PROMPT}")
        reader = Reader(user, model, terminal, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for page in guides()[part::PARTS]:
            reader.follow(page)
            reader.reset()
