"""Reaches another machine's broker, through its CURVE port or the user's own ssh."""

import contextlib
import os
import queue
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import IO, Any, Protocol

import msgspec

from teatro.remote.channel import BEAT_SECONDS
from teatro_core.messages.base import encode
from teatro_core.messages.broker import Left, OpenRelay, Ready, Refused
from teatro_core.messages.relay import Relayed
from teatro_core.runtime import startup
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport.curve import PATIENCE_SECONDS, Credentials, RemoteLink, unreachable
from teatro_core.transport.link import Link, decoders

Incoming = Relayed | Ready | Left | Refused
Outgoing = Relayed | OpenRelay

GREETING = b"\0teatro-bridge-1\0"  # whatever a login shell prints comes before it
DISPLACED_SECONDS = 5
MAX_FRAME_SIZE = 16 * 2**20  # the largest holds a command's arguments and environment
GARBLED = (
    f"What came over ssh is no message of Teatro's, or is past the limit of {MAX_FRAME_SIZE >> 20} MB. Check that both "
    "machines have the same version, and that no login script prints in the background."
)
_ACCEPTS = decoders({"relay": Relayed})


class Transport(Protocol):
    def send(self, message: Outgoing) -> None:
        """It never blocks, and the message may be lost."""

    def wait(self, seconds: float, descriptors: Sequence[int]) -> tuple[list[Incoming], list[int]]:
        """Returns the messages that came, and the readable descriptors. Raises if the machine is out of reach."""

    def close(self) -> None: ...


class LinkTransport:
    def __init__(self, link: Link) -> None:
        self.link, self._relay = link, "relay:" + link.name.partition(":")[2]

    def send(self, message: Outgoing) -> None:
        self.link.send("broker" if isinstance(message, OpenRelay) else self._relay, message)

    def wait(self, seconds: float, descriptors: Sequence[int]) -> tuple[list[Incoming], list[int]]:
        readable, messages = self.link.wait(seconds, descriptors)[1], []
        while self.link.has_message():
            if received := self.link.receive():
                messages.append(received[1])
        return messages, readable

    def close(self) -> None:
        self.link.close()


class CurveTransport(LinkTransport):
    def __init__(self, credentials: Credentials) -> None:
        super().__init__(RemoteLink(credentials, _ACCEPTS))
        self._address, self._deadline = credentials.address, time.monotonic() + PATIENCE_SECONDS

    def wait(self, seconds: float, descriptors: Sequence[int]) -> tuple[list[Incoming], list[int]]:
        messages, readable = super().wait(seconds, descriptors)
        if messages:
            self._deadline = float("inf")
        elif time.monotonic() > self._deadline:
            raise unreachable(self._address)
        return messages, readable


class Frames:
    """Messages on a byte stream, each after its length."""

    def __init__(self, union: object) -> None:
        self._decode, self._buffer = msgspec.msgpack.Decoder(union).decode, bytearray()
        self.greeted = False

    @staticmethod
    def pack(message: object) -> bytes:
        data = encode(message)
        return len(data).to_bytes(4, "big") + data

    def feed(self, data: bytes) -> list[Any]:
        buffer, messages = self._buffer, []
        buffer += data
        if not self.greeted:
            start = buffer.find(GREETING)
            self.greeted = start >= 0
            del buffer[: start + len(GREETING) if self.greeted else -len(GREETING)]
        while self.greeted and len(buffer) >= 4:
            if (end := 4 + int.from_bytes(buffer[:4], "big")) > MAX_FRAME_SIZE:
                raise TeatroError(GARBLED)
            if len(buffer) < end:
                break
            try:
                messages.append(self._decode(buffer[4:end]))
            except (ValueError, RecursionError):
                raise TeatroError(GARBLED) from None
            del buffer[:end]
        return messages


class SshTransport:
    """Runs `bridge` at the far end, and runs ssh again whenever it ends."""

    def __init__(self, destination: str) -> None:
        self._destination, self._name = destination, os.urandom(12).hex()
        self._reached = False
        self._connect()

    def _connect(self) -> None:
        there = f'exec env PATH="$PATH:$HOME/.local/bin" teatro remote bridge {self._name}'
        options = ["-T", "-oServerAliveInterval=3", "-oServerAliveCountMax=3", "-oClearAllForwardings=yes"]
        options += ["-oConnectTimeout=10", *(["-q"] if self._reached else [])]
        try:
            self._ssh = subprocess.Popen(
                [*_ssh_command(), *options, "--", self._destination, f"exec \"$SHELL\" -lc '{there}'"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # Ctrl+C is for the command
            )
        except OSError as error:
            raise UsageError(f"Cannot run ssh: {error.strerror}. Install it, or name it in TEATRO_SSH.") from None
        self._frames, self._retry_at = Frames(Incoming), 0.0
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._outbox.put(GREETING)
        threading.Thread(target=_drain, args=(self._outbox, self._ssh.stdin), daemon=True).start()

    def send(self, message: Outgoing) -> None:
        if self._frames.greeted and not self._retry_at:
            self._outbox.put(Frames.pack(message))

    def wait(self, seconds: float, descriptors: Sequence[int]) -> tuple[list[Incoming], list[int]]:
        if 0 < self._retry_at <= time.monotonic():
            self._connect()
        assert self._ssh.stdout
        own = [] if self._retry_at else [self._ssh.stdout.fileno()]
        readable = select.select([*own, *descriptors], [], [], seconds)[0]
        messages = []
        if own and own[0] in readable:
            readable.remove(own[0])
            messages = self._frames.feed(data := os.read(own[0], 2**18))
            self._reached = self._reached or bool(messages)
            if not data:
                self._on_ssh_exit()
        return messages, readable

    def _on_ssh_exit(self) -> None:
        self.close()
        self._retry_at = time.monotonic() + BEAT_SECONDS
        if self._reached:
            return
        if self._ssh.returncode == 255:
            raise TeatroError(f"ssh could not log in. Check that `ssh {self._destination}` works.")
        raise TeatroError(f"Teatro did not start on {self._destination}. Install it there, on the login shell's PATH.")

    def close(self) -> None:
        self._outbox.put(b"")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(1)
        self._ssh.terminate()
        self._ssh.wait()
        assert self._ssh.stdout
        self._ssh.stdout.close()


def _ssh_command() -> list[str]:
    try:
        return shlex.split(os.environ.get("TEATRO_SSH", "")) or ["ssh"]
    except ValueError as error:
        raise UsageError(f"TEATRO_SSH is not a command line: {error}.") from None


def _drain(outbox: "queue.SimpleQueue[bytes]", pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError), pipe:
        while data := outbox.get():
            write_all(pipe.fileno(), data)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def bridge(home: Home, name: str) -> None:
    """The far end of ssh: carries messages between stdio and this machine's broker, until either falls silent."""
    startup.ensure_running(home)
    transport = LinkTransport(
        Link(home.broker_socket, "remote", startup.read_token(home), "", _ACCEPTS, f"remote:{name}")
    )
    frames, heard = Frames(Outgoing), time.monotonic() + PATIENCE_SECONDS
    write_all(1, GREETING)
    with contextlib.closing(transport):
        # The broker pings each second, until it stops or the caller comes back over a newer connection.
        while time.monotonic() - heard < DISPLACED_SECONDS:
            has_message, readable = transport.link.wait(BEAT_SECONDS, [0])
            if readable:
                if not (data := os.read(0, 2**18)):
                    return
                for message in frames.feed(data):
                    transport.send(message)
            if has_message:
                write_all(1, b"".join(map(Frames.pack, transport.wait(0, ())[0])))
                heard = time.monotonic()
