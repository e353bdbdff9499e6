"""Runs one command for a caller on another machine, and outlives the link between them. The broker starts it."""

import contextlib
import os
import select
import shutil
import signal
import sys
import time
from collections import deque

from teatro.remote.channel import BEAT_SECONDS, Channel
from teatro.remote.command import Command
from teatro.remote.login import login_environment
from teatro_core.messages import relay as m
from teatro_core.messages.broker import Busy, Ready, Revoked
from teatro_core.messages.tasks import PEER_VARIABLE
from teatro_core.runtime import startup
from teatro_core.runtime.errors import NotFoundError, TeatroError
from teatro_core.runtime.home import Home
from teatro_core.runtime.log import log_failure
from teatro_core.transport.link import Link, decoders

ABANDONED_SECONDS = 24 * 3600
UNUSED_SECONDS = 600
LEFT_IDLE_SECONDS = 10
STALE_SCREEN_SECONDS = 2
CTRL_C = b"\x03"
LAST_READS = 64  # bounds the output that is awaited from what a command leaves running


class Relay:
    def __init__(self, home: Home, name: str, store: str, peer_id: str) -> None:
        self.peer_id = peer_id
        self.home, self.caller, self.store = home, f"remote:{name}", store
        self.login: tuple[dict[str, str], int] | TeatroError
        try:
            self.login = login_environment()
        except TeatroError as error:
            self.login = error
        accepts = decoders({"remote": m.Relayed})
        self.link = Link(home.broker_socket, "relay", startup.read_token(home), "", accepts, f"relay:{name}")
        self.channel = Channel()
        self.command: Command | None = None
        self.unread: dict[m.Stream, bytearray] = {"stdin": bytearray(), "terminal": bytearray()}
        self.shown: deque[tuple[int, float]] = deque()  # when each terminal segment that is on its way was written
        self.asked_at = 0  # the segments before the last question
        self.stdin_ended = self.ended = self.left = False
        self.heard = self.supervised = self.task_ran = time.monotonic()

    def run(self) -> None:
        wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.signal(signal.SIGHUP, lambda *_: self._hang_up(signal.SIGHUP))  # the terminal was closed
        next_beat = 0.0
        while not (self.ended and (self.left or self.channel.acknowledged == self.channel.queued)):
            if (now := time.monotonic()) >= next_beat:
                next_beat = now + BEAT_SECONDS
                self.channel.beat()
                if not self._is_wanted(now):
                    return
            for message in self.channel.outgoing():
                self.link.send(self.caller, message)
            if not self.link.has_message() and wakeups in self._wait(wakeups, next_beat - now):
                os.read(wakeups, 4096)
            while self.link.has_message():
                self._receive()
            if self.command and not self.ended:
                self._pump(self.command)

    def close(self) -> None:
        # Hung up on, a command takes leave of its session, which would start a stopped broker again.
        self._hang_up(signal.SIGKILL if startup.supervisor_pid(self.home) is None else signal.SIGHUP)
        self.link.close()

    def _hang_up(self, number: int) -> None:
        if self.command:
            self.command.signal(number)
            self.command.signal(signal.SIGCONT)

    def _wait(self, wakeups: int, seconds: float) -> list[int]:
        reading, writing = [self.link.fileno(), wakeups], []
        if self.command and not self.ended:
            reading += self.command.outputs.values() if self.left or not self.channel.is_full else ()
            writing = [descriptor for stream, descriptor in self.command.inputs.items() if self.unread[stream]]
        return select.select(reading, writing, [], seconds)[0]

    def _is_wanted(self, now: float) -> bool:
        if startup.supervisor_pid(self.home) is not None:
            self.supervised = now
        elif now - self.supervised > 2 * BEAT_SECONDS:  # after a crash, the command would have started another
            return False
        if not self.command:
            return not self.left and now - self.heard < UNUSED_SECONDS
        if self.left and now - max(self.heard, self.task_ran) > LEFT_IDLE_SECONDS:
            return False  # such as a chat whose window was closed
        return now - self.heard < ABANDONED_SECONDS

    def _receive(self) -> None:
        match self.link.receive():
            case _, Ready():
                self.channel.beat()
            case _, Busy(busy=True):
                self.task_ran = time.monotonic()
            case _, Revoked(peers=peers) if self.peer_id in peers:
                sys.exit()  # `close` then hangs up on the command.
            case _, m.CallerLeft():
                self.left = True
            case _, m.Segment() | m.Progress() as message:
                self.heard = time.monotonic()
                if item := self.channel.take(message):
                    self._apply(item)
                while self.shown and self.shown[0][0] < self.channel.acknowledged:
                    self.shown.popleft()

    def _apply(self, item: m.Item) -> None:
        match item:
            case m.FilePiece() | m.StartCommand() if not self.command and not self.ended:
                try:
                    if isinstance(item, m.FilePiece):
                        self._save(item)
                    else:
                        self._start(item)
                except TeatroError as error:
                    self._fail(error)
                except (OSError, ValueError) as error:
                    self._fail(TeatroError(f"Cannot start the command there: {getattr(error, 'strerror', error)}."))
            case m.StreamData(stream="stdin"):
                self.unread["stdin"] += item.data
                self.stdin_ended = not item.data
            case m.StreamData() if self.command:
                self.command.close(item.stream)
            case m.Keystrokes() if item.data == CTRL_C or self._saw_the_screen(item.seen):
                self.unread["terminal"] += item.data
            case m.Resize() if self.command:
                self.command.resize(item.window)
            case m.Interrupt() if self.command:
                self.command.signal(signal.Signals[item.signal])

    def _saw_the_screen(self, seen: int) -> bool:
        """Keys that were held up on the way must not answer a question that the user had not seen."""
        written = next((when for number, when in self.shown if number >= seen), time.monotonic())
        return seen >= self.asked_at and time.monotonic() - written < STALE_SCREEN_SECONDS

    def _save(self, piece: m.FilePiece) -> None:
        with open(os.path.join(self.store, f"{piece.position}.part"), "ab") as file:
            file.write(piece.data)

    def _start(self, start: m.StartCommand) -> None:
        if isinstance(self.login, TeatroError):
            raise self.login
        arguments = [os.fsdecode(word) for word in start.arguments]
        for position, word in enumerate(arguments):
            if os.path.exists(part := os.path.join(self.store, f"{position}.part")):
                arguments[position] = os.path.join(self.store, str(position), os.path.basename(word))
                os.renames(part, arguments[position])
        folder = os.path.join(os.path.expanduser("~"), os.path.expanduser(start.folder))
        if not os.path.isdir(folder):
            raise NotFoundError(f"{os.uname().nodename} has no folder {folder}. Change it with `teatro remote folder`.")
        environment, umask = self.login
        environment = environment | {"TEATRO_HOME": self.home.path, PEER_VARIABLE: self.peer_id}
        self.command = Command(start, arguments, folder, environment, umask)

    def _fail(self, error: TeatroError) -> None:
        self.channel.put(m.StreamData(stream="stderr", data=os.fsencode(f"teatro: {error}\n")))
        self.channel.put(m.CommandEnded(error.exit_code))
        self.ended = True

    def _pump(self, command: Command) -> None:
        code, is_stopped = command.poll()
        is_quiet = is_stopped or code is not None
        for stream in list(command.outputs) if is_quiet or self.left or not self.channel.is_full else ():
            for _ in range(LAST_READS if is_quiet else 1):
                if stream not in command.outputs or not self._pass_on(command, stream):
                    break
        for stream, data in self.unread.items():
            if data and stream in command.inputs and (size := command.write(stream, data)):
                del data[:size]
                if stream == "stdin":
                    self.channel.put(m.InputTaken(size))
        if self.stdin_ended and not self.unread["stdin"]:
            command.close("stdin")
        if is_stopped:
            self.channel.put(m.CommandStopped())
        if code is not None:
            self.channel.put(m.CommandEnded(code if code >= 0 else 128 - code))
            self.ended = True
            if code == 0 and not self.left:  # it may have stopped the broker, through which its caller hears
                startup.ensure_running(self.home)

    def _pass_on(self, command: Command, stream: m.Stream) -> bool:
        data, discarded = command.read(stream)
        if discarded:
            self.unread["terminal"].clear()
            self.channel.put(m.StreamData(stream="terminal"))
            self.asked_at = self.channel.queued
        if data and not self.left:
            if stream == "terminal":
                self.shown.append((self.channel.queued, time.monotonic()))
            self.channel.put(m.StreamData(stream=stream, data=data))
        return bool(data) or discarded


def main(peer_id: str, name: str) -> None:
    home = Home()
    store = home.file("run", "relays", name)
    try:
        os.makedirs(store, 0o700)
    except FileExistsError:  # a broker that has since been restarted began one already
        return
    try:
        with contextlib.closing(Relay(home, name, store, peer_id)) as relay:
            relay.run()
    except Exception as error:
        log_failure("relay", error)
    finally:
        shutil.rmtree(store, ignore_errors=True)


if __name__ == "__main__":
    if given := sys.stdin.read():  # the broker starts this ahead of time, and names the caller once there is one
        main(*given.split(" ", 1))
