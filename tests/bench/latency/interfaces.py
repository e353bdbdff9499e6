"""The ways into Teatro. Each has `offers(row)`, and `run(row)`, which returns the seconds and the output."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import termios
import time

from teatro.acp.controls import LEFT_TO_THE_EDITOR
from tests.support.stage import PATIENCE, TEATRO

_CONTROLS = re.compile(r"\x1b(?:\[[0-9;?<>=]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\))|\r")


class Program:
    """`teatro` in the current folder, with a pipe or a terminal for all its output."""

    def __init__(self, words, env, terminal=False, stdin=""):
        self._output, theirs = os.openpty() if terminal else os.pipe()
        if terminal:  # the first one that a session's leader opens is its controlling terminal
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
            actions = [(os.POSIX_SPAWN_OPEN, 1, os.ttyname(theirs), os.O_RDWR, 0), (os.POSIX_SPAWN_DUP2, 1, 0)]
        else:
            actions = [(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        self._feeder = stdin and subprocess.Popen(["cat", stdin], stdout=subprocess.PIPE)
        actions += [(os.POSIX_SPAWN_DUP2, self._feeder.stdout.fileno(), 0)] if stdin else []
        actions.append((os.POSIX_SPAWN_DUP2, 1, 2))
        self._chunks, self._code, self.began = [], None, time.perf_counter()
        usual = (signal.SIGINT, signal.SIGPIPE)
        self._pid = os.posix_spawn(TEATRO, [TEATRO, *words], env, file_actions=actions, setsid=True, setsigdef=usual)
        os.close(theirs)

    @property
    def text(self):
        return _plain(self._chunks)

    def type(self, text):
        self._chunks, self.began = [], time.perf_counter()
        os.write(self._output, text.encode())

    def await_text(self, pattern):
        """The seconds since the launch, or the last typing."""
        searched = 0
        while True:
            now = time.perf_counter()
            if not select.select([self._output], [], [], 0)[0] or len(self._chunks) > searched + 64:
                if re.search(pattern, _plain(self._chunks[max(0, searched - 8) :])):
                    return now - self.began
                searched = len(self._chunks)
            assert self._read() or re.search(pattern, self.text), f"it ended with {self.text[-500:]!r}"

    def await_exit(self):
        """The seconds since the launch, and the exit code."""
        while self._read():
            pass
        self._code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return time.perf_counter() - self.began, self._code

    def close(self):
        if self._code is None:
            os.kill(self._pid, signal.SIGTERM)
            try:
                self.await_exit()
            except AssertionError:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        os.close(self._output)
        if self._feeder:
            self._feeder.stdout.close()
            self._feeder.wait()

    def _read(self):
        assert select.select([self._output], [], [], PATIENCE)[0], f"it fell silent after {self.text[-500:]!r}"
        try:
            self._chunks.append(os.read(self._output, 2**20))
        except OSError:  # a terminal's way to end
            return False
        return bool(self._chunks[-1])


def _plain(chunks):
    return _CONTROLS.sub("", b"".join(chunks).decode(errors="replace"))


class Interface:
    kind, is_local = "", True

    def __init__(self, machine):
        self.machine = machine

    def offers(self, row):
        return bool(getattr(row, self.kind))

    def prepare(self, row):
        """What comes before the clock starts."""

    def close(self):
        """The next run starts afresh."""


class Piped(Interface):
    kind, terminal = "cli", False

    def launch(self, words, stdin):
        return Program(words, self.machine.stage.env, self.terminal, stdin)

    def run(self, row):
        fill = self.machine.fill
        with contextlib.closing(self.launch(shlex.split(fill(row.cli)), fill(row.stdin))) as program:
            if row.stays:
                return program.await_text(fill(row.pattern("cli"), re.escape)), program.text
            seconds, code = program.await_exit()
            assert code == row.exits, f"exit code {code}: {program.text[-500:]}"
            return seconds, program.text


class Terminal(Piped):
    terminal = True


class Remote(Piped):
    """Over CURVE on loopback, with a login shell at the far end."""

    is_local = False

    def offers(self, row):
        return bool(row.cli) and not row.stays

    def prepare(self, row):
        assert self.machine.laptop

    def launch(self, words, stdin):
        return Program(["--host", "desk", *words], self.machine.laptop.env, False, stdin)


class Chat(Interface):
    """One chat for all rows, timed from Enter until the outcome is on the screen."""

    kind, _program, _has_session = "chat", None, False

    def prepare(self, row):
        if self._program is None:
            self._program = Program(["chat", "--yolo"], self.machine.stage.env, terminal=True)
            self._program.await_text("of context")
        if self._has_session:
            self._say("/new", "starts a new session")
        self._has_session = bool(row.model) or row.in_long_session or row.chat.startswith("/sessions")
        if row.in_long_session:
            self._say("/sessions $long", "$last")
        self._say("/thinking off", "is hidden")  # lines are carried out in order, so nothing else is under way

    def run(self, row):
        line = self.machine.fill(row.chat)
        assert not re.search(self.machine.fill(row.pattern("chat"), re.escape), line), "its echo would pass"
        seconds, text = self._say(row.chat, row.pattern("chat")), self._program.text
        if row.stays:  # on a menu
            self._program.type("\x03")
            self._program.await_text("of context")
        return seconds, text

    def _say(self, line, pattern):
        self._program.type(self.machine.fill(line) + "\r")
        return self._program.await_text(self.machine.fill(pattern, re.escape))

    def close(self):
        if self._program:
            self._program.close()
        self._program = None


class Sdk(Interface):
    kind = "sdk"

    def run(self, row):
        began = time.perf_counter()
        outcome = row.sdk(self.machine)
        return time.perf_counter() - began, repr(outcome)


class Http(Interface):
    kind = "http"

    def prepare(self, row):
        assert self.machine.served

    def run(self, row):
        served, (method, path) = self.machine.served, self.machine.fill(row.http).split()
        began = time.perf_counter()
        response = served.http.request(method, path, json=self.machine.fill(row.body), headers=served.headers)
        seconds = time.perf_counter() - began
        assert response.status_code == 200, response.text[-500:]
        return seconds, response.text


class Acp(Interface):
    """One agent for all rows. A row's line for the chat is sent as a prompt."""

    kind, _agent = "acp", None

    def offers(self, row):
        is_left_out = row.chat.startswith("/") and row.chat[1:].split()[0] in LEFT_TO_THE_EDITOR
        return bool(row.acp or (row.chat and not is_left_out))

    def prepare(self, row):
        if self._agent is None:
            self.restart()
        if self.session:
            self.ask("session/close", sessionId=self.session)
        if row.in_long_session:
            self.open("session/resume", str(self.machine.facts["long"]))
        else:
            self.session = json.loads(self.open("session/new").splitlines()[-1])["result"]["sessionId"]

    def restart(self):
        if self._agent:
            self._agent.stdin.close()  # which ends it
        self._agent = self.machine.stage.start("acp", "--yolo", stdin=subprocess.PIPE)
        self._numbers, self.session = itertools.count(), ""
        return self.ask("initialize", protocolVersion=1)

    def open(self, method, session=""):
        self.session = session
        named = {"sessionId": session} if session else {}
        return self.ask(method, cwd=str(self.machine.project), mcpServers=[], **named)

    def run(self, row):
        began = time.perf_counter()
        if row.acp:
            lines = row.acp(self)
            return time.perf_counter() - began, lines
        prompt = [{"type": "text", "text": self.machine.fill(row.chat)}]
        lines = self.ask("session/prompt", sessionId=self.session, prompt=prompt)
        seconds = time.perf_counter() - began
        updates = [json.loads(line).get("params", {}).get("update", {}) for line in lines.splitlines()]
        said = [each["content"]["text"] for each in updates if each.get("sessionUpdate") == "agent_message_chunk"]
        return seconds, "".join(said)

    def ask(self, method, **params):
        """Every line up to the answer."""
        request, lines = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}, []
        print(json.dumps(request), file=self._agent.stdin, flush=True)
        for line in self._agent.stdout:
            lines.append(line)
            if '"session/update"' not in line[:60]:
                assert "result" in json.loads(line), line[:500]
                return "".join(lines)
        raise AssertionError(self._agent.stderr.read())

    def close(self):
        if self._agent:
            self._agent.terminate()
            self._agent.communicate(timeout=PATIENCE)
        self._agent = None


INTERFACES = {each.__name__.lower(): each for each in (Piped, Terminal, Chat, Sdk, Http, Acp, Remote)}
