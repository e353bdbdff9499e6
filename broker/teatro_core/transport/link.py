"""A peer's connection to the broker: one DEALER socket, the handshake, and typed messages."""

import functools
import os
import select
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import zmq

from teatro_core.messages.base import Message, Role, encode
from teatro_core.messages.broker import (
    MAX_MESSAGE_SIZE,
    PROTOCOL_VERSION,
    Busy,
    Enrolled,
    Envelope,
    Hello,
    Identify,
    Left,
    Ping,
    Processes,
    Ready,
    Refused,
    Reloaded,
    Revoked,
    WorkerList,
    Workers,
)
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.startup import CAN_FORK

QUEUE_LENGTH = {"client": 1_000, "actor": 100_000}
_READABLE, _NO_WAIT, _EVENTS = int(zmq.POLLIN), int(zmq.DONTWAIT), zmq.EVENTS

decode_envelope = msgspec.msgpack.Decoder(Envelope).decode
_from_broker = msgspec.msgpack.Decoder(
    Identify | Refused | Ready | Ping | Busy | Left | Processes | Workers | WorkerList | Enrolled | Reloaded | Revoked
)


class TooLargeError(UsageError):
    """A message is past the frame limit. Only that message fails; the link stays up."""


def seal(peers: tuple[str, ...], message: Message) -> bytes:
    """One frame that holds `message`."""
    body = encode(message)
    if len(body) > MAX_MESSAGE_SIZE:
        raise TooLargeError(
            f"A message of {len(body) >> 20} MB is past the limit of {MAX_MESSAGE_SIZE >> 20} MB. "
            "Send less at once, or start a new session."
        )
    return encode(Envelope(peers, memoryview(body)))


def decoders(accepts: Mapping[Role, Any]) -> dict[str, msgspec.msgpack.Decoder[Any]]:
    """A decoder for each role that may address a peer, from the union of the messages that the role may send."""
    return {"broker": _from_broker} | {role: _decoder(union) for role, union in accepts.items()}


@functools.cache
def _decoder(union: Any) -> msgspec.msgpack.Decoder[Any]:
    """Caches each decoder, so that a fork finds the one that the supervisor built."""
    return msgspec.msgpack.Decoder(union)


class Link:
    """Sending never blocks. What is lost while the broker is away is sent again on the next `Ready`."""

    def __init__(
        self,
        path: str,
        role: Role,
        token: str,
        fingerprint: str,
        accepts: Mapping[str, msgspec.msgpack.Decoder[Any]],
        name: str = "",
    ) -> None:
        name = name or (f"client:{os.urandom(6).hex()}" if role == "client" else role)
        pid = os.getpid()
        hello = Hello(role=role, name=name, token=token, pid=pid, protocol=PROTOCOL_VERSION, fingerprint=fingerprint)
        self._open(hello, accepts).connect(f"ipc://{path}")

    def _open(self, hello: Hello, accepts: Mapping[str, msgspec.msgpack.Decoder[Any]]) -> "zmq.Socket[bytes]":
        self.name = hello.name
        self._hello = seal(("broker",), hello)
        self._decoders = accepts
        self._overflowed = False
        self._context = zmq.Context()
        socket = self._socket = self._context.socket(zmq.DEALER)
        self._sockets = [socket]
        queue_length = QUEUE_LENGTH["client" if hello.role == "client" else "actor"]
        socket.set(zmq.SNDHWM, queue_length)
        socket.set(zmq.RCVHWM, queue_length)
        socket.set(zmq.LINGER, 200)
        socket.set(zmq.RECONNECT_IVL, 10)
        # Together these announce every reconnection to the broker, which answers with `Identify`.
        socket.set(zmq.IMMEDIATE, 1)
        socket.set(zmq.PROBE_ROUTER, 1)
        return socket

    def send(self, to: str | tuple[str, ...], message: Message) -> None:
        self.send_frame(seal((to,) if isinstance(to, str) else to, message))

    def send_frame(self, frame: bytes) -> None:
        try:
            self._socket.send(frame, _NO_WAIT)
        except zmq.Again:
            self._overflowed = True

    def wait(self, seconds: float | None, descriptors: Sequence[int] = ()) -> tuple[bool, list[int]]:
        """Wait for a message or for input. Returns whether a message waits, and the readable descriptors."""
        if not CAN_FORK and any(map(os.isatty, descriptors)):
            return self._select(seconds, descriptors)
        watched: list[Any] = [(item, _READABLE) for item in (*self._sockets, *descriptors)]
        ready: list[Any] = zmq.zmq_poll(watched, -1 if seconds is None else max(0, int(seconds * 1000 + 0.999)))
        readable = [item for item, _ in ready if type(item) is int]
        return len(readable) < len(ready), readable

    def _select(self, seconds: float | None, descriptors: Sequence[int]) -> tuple[bool, list[int]]:
        """macOS cannot poll /dev/tty: it reports an error at once, which would pass for input."""
        deadline = None if seconds is None else time.monotonic() + seconds
        watched = [*descriptors, *(socket.fileno() for socket in self._sockets)]
        while True:
            has_message = any(socket.get(_EVENTS) & _READABLE for socket in self._sockets)  # type: ignore[operator]
            left = 0 if has_message else deadline and max(0, deadline - time.monotonic())
            readable = [each for each in select.select(watched, [], [], left)[0] if each in descriptors]
            if readable or left == 0:
                return has_message, readable

    def fileno(self) -> int:
        """An edge-triggered descriptor: check `has_message` when it is readable, and after every send."""
        return self._socket.fileno()

    def has_message(self) -> bool:
        return bool(self._socket.get(_EVENTS) & _READABLE)  # type: ignore[operator]

    def receive(self) -> tuple[str, Any] | None:
        """The waiting message and its sender, or None if it concerned only the link.

        Raises `msgspec.DecodeError` for a message that its sender may not send to this peer.
        """
        try:
            envelope = decode_envelope(self._socket.recv(_NO_WAIT))
        except zmq.Again:
            return None
        sender = envelope.peers[0]
        decoder = self._decoders.get(sender.partition(":")[0])
        if decoder is None:
            raise msgspec.DecodeError("no message is accepted from this role")
        message = decoder.decode(envelope.body)
        greeted = type(message) is Identify
        if greeted or self._overflowed:  # a new hello brings a new `Ready`, which makes up for dropped messages
            self._overflowed = False
            self.send_frame(self._hello)
        pinged = type(message) is Ping
        if pinged:
            self._answer_ping()
        return None if greeted or pinged else (sender, message)

    def _answer_ping(self) -> None:
        """On this machine, a ping that can be sent is answer enough."""

    def close(self) -> None:
        for socket in self._sockets:
            socket.close()
        self._context.term()
