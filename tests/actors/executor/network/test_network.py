"""What a command reaches under `auto`, in a real sandbox, with stand-ins for all other hosts."""

import shutil
import socket
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from teatro_actors.executor.network.helper import PROGRAM
from teatro_actors.executor.network.namespace import SOCKETS_VERSION
from teatro_core.messages.hosts import HostAnswer, HostQuestion
from teatro_core.messages.tools import Announce, InspectCall, RawInspection, RawResult
from teatro_core.transport.link import decode_envelope
from teatro_lib.sandbox_support import available_mechanism, landlock_version
from tests.actors.executor.driver import ExecutorProcess, ForClients, shown, until
from tests.actors.executor.network import world
from tests.actors.executor.network.world import DATABASE, OFFICE, OTHER, OWN, PROXY, RESOLVER, SITE
from tests.support.stage import processes_with

PYTHON = f"{sys.executable} -IS"
OLD_LINUX = "import teatro_lib.sandbox_support as support; support.landlock_version = lambda: 3\n"
CURL = "curl -sS"
decode = msgspec.msgpack.Decoder(Announce | RawInspection | RawResult | HostQuestion | ForClients).decode


class Machine(ExecutorProcess):
    """Answers each question from `answers`, as unattended if they leave it out, and lists the scopes in `asked`."""

    def next_message(self):
        while True:
            envelope = decode_envelope(self._socket.recv_multipart()[1])
            if envelope.peers == ("redactor",) and not isinstance(message := decode(envelope.body), ForClients):
                return message

    def receive(self):
        while isinstance(message := self.next_message(), HostQuestion):
            if message.question not in self.questions:
                self.answer(message, self.answers.get(message.scope, "unattended"))
        return message

    def answer(self, question, answer):
        self.questions[question.question] = question.scope
        self.send(
            HostAnswer(address="executor", task=self.task, question=question.question, text=None, connection=answer)
        )

    def request(self, name, arguments, **fields):
        return super().request(name, arguments, **{"approvals": "auto", **fields})

    def begin(self, answers=(), variables=(), **options):
        self.answers, self.questions = dict(answers), {}
        self.environment |= {name.encode(): value.encode() for name, value in dict(variables).items()}
        self.context(approvals="auto", **options)
        Path(self.home.path, "reached.log").write_text("")

    @property
    def asked(self):
        return list(self.questions.values())

    @property
    def reached(self):
        return set(Path(self.home.path, "reached.log").read_text().splitlines())


@pytest.fixture(scope="module")
def _machine(request):
    if available_mechanism() != "bubblewrap" or not shutil.which("curl"):
        pytest.skip("this needs curl, and bubblewrap with the right to create namespaces")
    machine = Machine("bubblewrap", world.PRELUDE + getattr(request, "param", ""))
    yield machine
    machine.close()


@pytest.fixture
def machine(_machine):
    _machine.new_project()
    _machine.begin()
    yield _machine
    _machine.leave()


ATTEMPTS = f"""
import socket, sys
def attempt(family, kind, where):
    try:
        with socket.socket(family, kind) as s:
            s.connect(where); s.send(b"GET /secret HTTP/1.0\\r\\n\\r\\n")
            if kind == socket.SOCK_STREAM: s.recv(1)
    except OSError: pass
for where in [("site.test", 443), ("{OTHER}", 80), ("{OFFICE}", 22), ("{OWN}", 80), ("localhost", {DATABASE})]:
    attempt(socket.AF_INET, socket.SOCK_STREAM, where)
attempt(socket.AF_INET6, socket.SOCK_STREAM, ("::ffff:{SITE}", 8080))
for where in [("site.test", 443), ("{SITE}", 443), ("127.0.0.1", 8125), ("{RESOLVER}", 53)]:
    attempt(socket.AF_INET, socket.SOCK_DGRAM, where)
try: socket.gethostbyname("a-secret.site.test")
except OSError: pass
for where in ["\\0abstract", *sys.argv[1:]]:
    attempt(socket.AF_UNIX, socket.SOCK_STREAM, where); attempt(socket.AF_UNIX, socket.SOCK_DGRAM, where)
"""
SOCKET_FILES = """
import os, select, socket, sys
stream, datagrams = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
stream.bind(sys.argv[1]); stream.listen(); datagrams.bind(sys.argv[2])
while ready := select.select([stream, datagrams], [], [])[0]:
    with open(sys.argv[3], "a") as log: log.write("stream file\\n" if stream in ready else "datagram file\\n")
    stream.accept()[0].close() if stream in ready else datagrams.recv(99)
"""


@pytest.mark.parametrize("_machine", [OLD_LINUX], ids=["old linux"], indirect=True)  # Only the mounts help there.
def test_no_byte_reaches_what_was_not_approved(machine):
    (machine.project / "attempts.py").write_text(ATTEMPTS)
    (machine.project / "files.py").write_text(SOCKET_FILES)
    assert machine.succeeds("true")  # The sockets appear while the sandbox runs, and after its idle helper has ended.
    executor = psutil.Process(machine.process.pid)
    until(lambda: set(processes_with(PROGRAM)).isdisjoint(executor.children()))
    files = f"{machine.root}/stream.sock datagram.sock"  # Linux shows the second without its folder.
    machine.bash(f"{PYTHON} files.py {files} {machine.home.path}/reached.log", unconfined=True, background=True)
    until((machine.project / "datagram.sock").exists)

    said = machine.bash(f"{PYTHON} attempts.py {files}")
    assert machine.result.output.exit_code == 0
    hosts = ["site.test:443", f"{OTHER}:80", f"{OFFICE}:22", f"{OWN}:80"]
    assert machine.asked == [*(f"host {host}" for host in hosts), f"port {DATABASE}", f"host {SITE}:8080"]
    assert "refused the connection to site.test:443: it needs the user's approval" in said
    assert "keeps commands from the socket" in machine.bash(f"echo cannot reach {machine.root}/stream.sock; false")
    assert machine.reached == set()

    machine.bash(f"{PYTHON} attempts.py {files}", unconfined=True)  # Outside, each attempt does arrive.
    servers = {f"{SITE}:443", f"{SITE}:8080", f"127.0.0.1:{DATABASE}", *hosts[1:]}
    others = {"datagram", "abstract", "stream file", "datagram file", "look-up a-secret.site.test"}
    until(lambda: machine.reached >= servers | others)


def test_a_socket_file_that_no_table_lists_is_refused_where_linux_can(machine):
    connect = "socket.socket(socket.AF_UNIX).connect"
    with socket.create_server(str(machine.project / "other"), family=socket.AF_UNIX):  # in another namespace
        is_reached = machine.succeeds(f"{PYTHON} -c 'import socket; {connect}(\"other\")'")
    assert is_reached == (landlock_version() < SOCKETS_VERSION)
    own = f's = socket.create_server("own", family=socket.AF_UNIX); {connect}("own")'
    assert machine.succeeds(f"{PYTHON} -c 'import socket; {own}' && mkdir a && ln own a/own")


def test_an_approval_covers_one_host_and_port_for_as_long_as_it_was_given(machine):
    answers = {"host site.test:80": "once", "host site.test:22": "granted", "host other.test:80": "declined"}
    machine.begin(answers | {f"port {DATABASE}": "granted"}, saved_approvals=("host site.test:8080",))
    line = f"{CURL} site.test site.test other.test other.test site.test:8080 localhost:{DATABASE}"
    line += "; cat </dev/tcp/site.test/22"
    for _ in range(2):
        said = machine.bash(line)
        assert said.count(f"page of {SITE}:80\n") == 2 and f"page of {SITE}:8080" in said
        assert "SSH-2.0-stand-in" in said and f"page of 127.0.0.1:{DATABASE}" in said
        assert "The user declined the connection to other.test:80" in said
    each_time = ["host site.test:80", "host other.test:80"]
    assert machine.asked == [*each_time, f"port {DATABASE}", "host site.test:22", *each_time]
    assert not {"look-up other.test", f"{OTHER}:80"} & machine.reached

    upload = f"head -c 5000000 /dev/urandom >sent; {CURL} -H Expect: --data-binary @sent site.test:8080"
    assert machine.succeeds(f"{upload} | tail -n +2 | cmp - sent")


def test_a_name_is_no_way_to_a_private_address(machine):
    names = {
        "office.test:80": f"host {OFFICE}:80",
        f"loop.test:{DATABASE}": f"port {DATABASE}",
        "self.test:80": f"host {OWN}:80",
    }
    machine.begin(saved_approvals=tuple(f"host {name}" for name in (*names, "missing.test:80")))
    said = machine.bash(f"{CURL} {' '.join(names)} missing.test")
    assert machine.asked == list(names.values())
    assert "missing.test:80 failed: the name was not found" in said
    assert all(line.startswith("look-up") for line in machine.reached)
    machine.answers = {f"host {OFFICE}:80": "once"}
    assert machine.bash(f"{CURL} office.test") == f"page of {OFFICE}:80\n"


def test_the_machines_registries_are_one_question(machine):
    (machine.project / ".npmrc").write_text("registry=http://other.test/\n")
    machine.begin({"package registries": "granted"}, {"PIP_INDEX_URL": "http://mirror.test:8080/simple"})
    line = f"export UV_INDEX=http://other.test; {CURL} pypi.org:443 registry.npmjs.org:443 mirror.test:8080 other.test"
    assert machine.bash(line).count("page of") == 3
    machine.bash(f"{CURL} other.test")
    assert machine.asked == ["package registries", "host other.test:80", "host other.test:80"]


def test_a_question_holds_the_connection_and_stops_the_timeout(machine):
    machine.send(machine.request("bash", {"command": f"{CURL} site.test", "timeout": 1.5}))
    question = machine.next_message()
    assert machine.next_message() == question  # It is repeated after two seconds.
    assert (question.scope, question.text) == ("host site.test:80", "a command connects to site.test:80")
    machine.answer(question, "once")
    assert shown(machine.receive().output.text) == f"page of {SITE}:80\n"


def test_a_jobs_connection_asks_through_the_next_call(machine):
    machine.answers = {"host site.test:80": "once"}
    machine.bash(f"mkfifo go; read <go; {CURL} site.test -o page", background=True)
    until((machine.project / "go").exists)
    (machine.project / "go").write_text("\n")
    machine.bash(job=1, action="wait")
    assert (machine.project / "page").read_text() == f"page of {SITE}:80\n"


def test_it_works_behind_a_proxy_whose_password_no_command_gets(machine):
    proxy = "http://ada:p%40ss@proxy.test:3128"
    approved = ("host far.test:443", "host far.test:80", "host site.test:22", "host other.test:80")
    machine.begin(
        variables={"HTTPS_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "other.test"}, saved_approvals=approved
    )
    assert "p%40ss" not in machine.bash("env; cat /proc/1/environ")
    said = machine.bash(f"{CURL} far.test:443 far.test/a other.test; cat </dev/tcp/site.test/22")
    assert said == f"page of tunnel to far.test:443\nproxied page\npage of {OTHER}:80\nSSH-2.0-stand-in\r\n"
    assert "proxy GET http://far.test/a" in machine.reached

    # A tool whose own settings name the proxy is asked about its destination, and no request can name another.
    said = machine.bash(
        f"{CURL} -x proxy.test:3128 far.test/b evil.test; {CURL} -px proxy.test:3128 far.test:443 evil.test:443"
    )
    assert "proxied page" in said and "page of tunnel" in said
    smuggled = r"GET http://evil.test/c HTTP/1.1\r\nHost: evil.test\r\n\r\n" * 2
    machine.bash(f"exec 7<>/dev/tcp/far.test/80; printf '{smuggled}' >&7; cat <&7")
    assert machine.asked == ["host evil.test:80", "host evil.test:443"]
    assert "proxy GET http://far.test/c" in machine.reached and "evil" not in str(machine.reached)

    machine.begin(variables={"HTTPS_PROXY": f"http://{PROXY}:3128"}, saved_approvals=approved)
    assert "proxy answered with the status 407" in machine.bash(f"{CURL} far.test:443")


def test_the_sessions_own_server_is_reached_from_everywhere_unasked(machine):
    def is_own(url):
        call = machine.request("web_fetch", {"url": url}).call
        inspect = InspectCall(session=machine.session, task=machine.task, turn=0, call=call, folder=machine.folder)
        return machine.ask(inspect).intent.is_own_server

    (machine.project / "note.txt").write_text("mine")
    machine.bash(f"{PYTHON} -m http.server 8080", background=True)
    until(lambda: is_own("http://localhost:8080/"))
    assert not is_own(f"http://localhost:{DATABASE}/") and not is_own("http://site.test:8080/")
    assert machine.call("web_fetch", {"url": "http://localhost:8080/note.txt"}) == "mine"
    assert "so it is refused" in machine.call("web_fetch", {"url": f"http://localhost:{DATABASE}/"})
    assert machine.bash(f"{CURL} localhost:8080/note.txt") == "mine"
    assert machine.bash(f"{CURL} localhost:8080/note.txt", unconfined=True) == "mine"  # as the user's browser
    assert not machine.succeeds(f"{CURL} localhost:8081")
    assert "make that one listen on 127.0.0.1" in machine.bash(f"{CURL} site.test:8080")

    machine.begin(variables={"CHANGED": "1"})  # The next task gets another sandbox.
    assert machine.bash(f"{CURL} 127.0.0.1:8080/note.txt").startswith("mine")
    machine.bash(job=1, action="kill")
    until(lambda: not is_own("http://localhost:8080/"))
    assert machine.succeeds(f"{PYTHON} -c 'import socket; socket.create_server((\"\", 8080))'")
    assert machine.asked == []


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_program_that_ignores_proxy_variables_makes_many_connections_on_one_answer(machine):
    machine.answers = {"host site.test:80": "once"}
    program = "Promise.all(Array.from({length: 50}, () => fetch('http://site.test').then(r => r.text())))"
    program += ".then(p => console.log(new Set(p).size, p[0]))"
    assert machine.bash(f'NO_COLOR=1 node -e "{program}"') == f"1 page of {SITE}:80\n\n"
    assert machine.asked == ["host site.test:80"]
