"""Starts the broker and the actors, and restarts whichever dies. It has no thread and no ZeroMQ socket."""

import _socket
import contextlib
import functools
import gc
import importlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from resource import RLIMIT_NOFILE, getrlimit, setrlimit
from typing import Any, NoReturn

from teatro_broker.optional_imports import left_out
from teatro_core.installation import installation, separate_files
from teatro_core.messages.base import encode
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from teatro_core.runtime.log import log, log_failure
from teatro_core.runtime.system import memory_file
from teatro_core.transport.actor import ON_DEMAND, Actor, Boot

# Named, not imported, because the broker's package depends on no actor.
ACTORS = {
    "gateway": "teatro_actors.gateway.actor:Gateway",
    "executor": "teatro_actors.executor.actor:Executor",
    "redactor": "teatro_actors.redactor.actor:Redactor",
    "kernel": "teatro_actors.kernel.actor:Kernel",
    "broker": "teatro_broker.broker:Broker",
    "scheduler": "teatro_actors.scheduler.actor:Scheduler",
    "mcp": "teatro_actors.mcp_host.actor:McpHost",
    "browser": "teatro_actors.browser.actor:BrowserBridge",
}
# These two have the most to load, and do that on another core while the supervisor loads the rest.
LOAD_THEMSELVES = ("gateway", "executor")
LOADED_HERE = ("kernel", "redactor", "broker")
# What one of those two needs, and another process too. Loaded before they are forked, it costs time and memory once.
SHARED = (
    *("dataclasses", "hashlib", "logging", "pathlib", "queue", "shutil", "sqlite3", "ssl", "subprocess"),
    *("teatro_core.messages.requests", "teatro_lib.policy.paths", "teatro_lib.toolkit.spec"),
)
# httpcore loads these for its asynchronous clients, and the gateway has none.
NOT_NEEDED = {"gateway": ("anyio", "trio")}
COMMANDS = "teatro.cli.launcher.forkserver"
PREFORKED_CLI = "preforked_cli"  # a fork that waits to become the next command
# The kernel goes first, to record why its tasks end, and the broker last, to deliver that.
STOP_ORDER = (("kernel", PREFORKED_CLI), ("gateway", "executor", "redactor", *ON_DEMAND), ("broker",))
CANNOT_LOAD = os.EX_SOFTWARE  # An actor's exit code.
GRACE_SECONDS = 2
MAX_BACKOFF_SECONDS = 2
MAX_LOG_SIZE = 5 * 2**20
OPEN_FILES = 10240  # macOS allows this many, and starts a program with 256; each running command takes several


class Supervisor:
    def __init__(self) -> None:
        self.home = Home()
        self.boot_id = os.urandom(8).hex()
        self.actor_token = os.urandom(32).hex()
        self.fingerprint = startup.fingerprint()
        self.front = _socket.socket(fileno=startup.FRONT_DESCRIPTOR)
        # These outlive the processes that use them.
        self.resources = {
            "broker": startup.listen(self.home.broker_socket).detach(),
            "redactor": memory_file("teatro-grants"),
            "kernel": memory_file("teatro-write-offs"),
        }
        self.lifeline, self.lifeline_holder = os.pipe()
        self.wakeups, self.wake = os.pipe()
        self.taken, self.report_taken = os.pipe()
        self.summoned, self.start_requests = os.pipe()
        self.pids: dict[str, int] = {}
        self.started: dict[str, float] = {}
        self.backoff: dict[str, float] = {}
        self.due: dict[str, float] = {}
        self.stopping = False

    def run(self) -> None:
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))
        os.write(startup.LOCK_DESCRIPTOR, str(os.getpid()).encode())
        self._trim_log()
        log("supervisor", "started")
        if failure := separate_files():
            log("supervisor", failure)
        installation()  # Each fork then knows it.
        if startup.CAN_FORK:
            with _loading("supervisor"):
                self._load_and_fork()
        else:
            self.front.close()
            for role in (*LOAD_THEMSELVES, *LOADED_HERE):
                self._start(role)
        while not self.stopping:
            self._wait(min(self.due.values()) - time.monotonic() if self.due else 600)
            for role in [role for role, when in self.due.items() if when <= time.monotonic() and not self.stopping]:
                self._start(role)
        self._stop()

    def _load_and_fork(self) -> None:
        """A process copies each page that it writes to, and loading writes all over the heap: hence this order."""
        with left_out("bz2", "lzma"):  # shutil would load them, for archives
            for module in SHARED:
                importlib.import_module(module)
        for role in LOAD_THEMSELVES:
            self._start(role)
        importlib.import_module(COMMANDS).prepare()
        for role in LOADED_HERE:
            if issubclass(actor := _actor_class(role), Actor):
                actor.warm_up()
        for role in (PREFORKED_CLI, *LOADED_HERE):
            self._start(role)

    def _wait(self, seconds: float) -> None:
        watched = [self.wakeups, self.taken, self.summoned]
        if self._lacks_preforked_cli():
            watched.append(self.front.fileno())
        readable = select.select(watched, [], [], max(0, seconds))[0]
        if self.front.fileno() in readable:
            self.due[PREFORKED_CLI] = 0
        if self.summoned in readable:
            for role in {ON_DEMAND[position] for position in os.read(self.summoned, 4096)} - self.pids.keys():
                self.due.setdefault(role, 0)
        if self.taken in readable:
            os.read(self.taken, 1)
            self.pids.pop(PREFORKED_CLI, None)
        if self.wakeups in readable:
            os.read(self.wakeups, 4096)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    self._on_child_exit(ended[0], os.waitstatus_to_exitcode(ended[1]))
        self._trim_log()

    def _lacks_preforked_cli(self) -> bool:
        return self.front.fileno() >= 0 and PREFORKED_CLI not in self.pids and PREFORKED_CLI not in self.due

    def _on_child_exit(self, pid: int, code: int) -> None:
        role = next((role for role, its_pid in self.pids.items() if its_pid == pid), None)
        if role is None:
            if self._lacks_preforked_cli():  # a command has ended, and the next may follow at once
                self.due[PREFORKED_CLI] = 0
            return
        del self.pids[role]
        if role == "broker" and code == 0:  # it was idle, or gave way to another version
            self.stopping = True
        if code == CANNOT_LOAD:
            self.stopping = True
        if not self.stopping:
            log("supervisor", f"{role}[{pid}] ended with {code}; restarting it")
            # Only a process that fails by itself at once is likely to fail again.
            failing = code > 0 and time.monotonic() - self.started[role] < 5
            self.backoff[role] = min(2 * self.backoff.get(role, 0) + 0.05, MAX_BACKOFF_SECONDS) if failing else 0
            self.due[role] = time.monotonic() + self.backoff[role]

    def _start(self, role: str) -> None:
        self.due.pop(role, None)
        gc.freeze()  # a collection would write to, and so copy, every page that the children share
        _forget_lookups()
        try:
            pid = os.fork()
        except OSError as error:
            log("supervisor", f"cannot start {role}: {error.strerror}")
            self.due[role] = time.monotonic() + 1
            return
        if not pid:
            _play(role, lambda: self._wait_as_cli() if role == PREFORKED_CLI else self._actor(role))
        self.pids[role], self.started[role] = pid, time.monotonic()

    def _leave_supervisor(self, keep: int = -1) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in {*self.resources.values(), self.lifeline_holder, self.wakeups, self.wake} - {keep}:
            os.close(descriptor)

    def _actor(self, role: str) -> None:
        resource = self.resources.get(role, -1)
        self._leave_supervisor(keep=resource)
        self.front.close()
        idle = float(os.environ.get("TEATRO_IDLE_SECONDS", 600))
        boot = Boot(
            self.boot_id,
            self.home.path,
            self.actor_token,
            self.fingerprint,
            self.lifeline,
            resource,
            idle,
            self.start_requests,
        )
        if startup.CAN_FORK:
            _perform(role, boot)
            return
        reader, writer = os.pipe()
        os.write(writer, encode(boot))
        os.dup2(reader, 0)
        for descriptor in {self.lifeline, self.start_requests, resource, startup.LOCK_DESCRIPTOR} - {-1}:
            os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [sys.executable, "-P", "-c", f"import {__name__} as s; s.spawned({role!r})"])

    def _wait_as_cli(self) -> None:
        self._leave_supervisor()
        os.close(startup.LOCK_DESCRIPTOR)

        def taken() -> None:
            self.front.close()
            # A command outlives the supervisor, whose death would hang up on a suspended one in the same session.
            os.setsid()
            with contextlib.suppress(BrokenPipeError):
                os.write(self.report_taken, b".")

        gc.enable()
        importlib.import_module(COMMANDS).serve(self.front, self.lifeline, self.fingerprint, taken)

    def _stop(self) -> None:
        self.front.close()
        self._wait(0)  # a preforked CLI that has become a command is left alone
        for roles in STOP_ORDER:
            for number in (signal.SIGTERM, signal.SIGKILL):
                for role in self.pids.keys() & roles:
                    os.kill(self.pids[role], number)
                deadline = time.monotonic() + GRACE_SECONDS
                while self.pids.keys() & roles and time.monotonic() < deadline:
                    self._wait(deadline - time.monotonic())
        log("supervisor", "stopped")

    def _trim_log(self) -> None:
        """Every actor appends to the same open file, so it is copied and emptied in place."""
        if os.fstat(2).st_size > MAX_LOG_SIZE:
            import shutil

            with contextlib.suppress(OSError):
                shutil.copyfile(self.home.log, self.home.log + ".1")
            os.ftruncate(2, 0)


def _forget_lookups() -> None:
    """Empty the interpreter's cache of attributes. A fork that evicted a name from it would copy that name's page."""
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()


@functools.cache
def _actor_class(role: str) -> Any:
    module, _, name = ACTORS[role].partition(":")
    with left_out(*NOT_NEEDED.get(role, ())):
        return getattr(importlib.import_module(module), name)


@contextlib.contextmanager
def _loading(role: str) -> Iterator[None]:
    """No restart mends a broken installation, so the clients are told. Most tasks need no on-demand actor."""
    try:
        yield
    except (ImportError, SyntaxError) as error:
        if role in ON_DEMAND:
            raise
        log_failure(role, error)
        with open(Home().load_failure, "w") as file:
            file.write(f"Teatro's {role} cannot be loaded: {error}. Install Teatro again.")
        os._exit(CANNOT_LOAD)


def _perform(role: str, boot: Boot) -> None:
    os.set_inheritable(startup.LOCK_DESCRIPTOR, False)  # a command that outlived its executor must not hold it
    with _loading(role):
        actor = _actor_class(role)(boot)
    gc.freeze()
    gc.enable()
    actor.run()


def _play(role: str, part: Callable[[], None]) -> NoReturn:
    try:
        part()
    except BaseException as error:
        log_failure(role, error)
        if isinstance(error, ImportError):
            log(role, str(error))
        os._exit(1)
    os._exit(0)


def spawned(role: str) -> None:
    """An actor's entry where forking is unsafe. Its `Boot` comes on stdin."""
    import msgspec

    boot = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Boot)
    for descriptor in {boot.lifeline, boot.start_requests, boot.resource} - {-1}:
        os.set_inheritable(descriptor, False)
    _play(role, lambda: _perform(role, boot))


def main() -> None:
    gc.disable()
    os.closerange(startup.FRONT_DESCRIPTOR + 1, 4096)  # whatever else the first client had open
    os.chdir("/")
    os.umask(0o077)
    soft, hard = getrlimit(RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        setrlimit(RLIMIT_NOFILE, (hard if 0 <= hard < OPEN_FILES else OPEN_FILES, hard))
    _play("supervisor", lambda: Supervisor().run())
