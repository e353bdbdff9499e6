"""The link of a peer on another machine: CURVE over TCP, entered with a ticket."""

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import zmq

from teatro_core import VERSION
from teatro_core.messages.base import Role
from teatro_core.messages.broker import PROTOCOL_VERSION, Enrol, Enrolled, Goodbye, Hello, Pong, Refused
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport.keys import peer_name, public_key, secret_key
from teatro_core.transport.link import Link, decoders, seal
from teatro_core.transport.tickets import Key, PeerRole, Ticket

Accepts = Mapping[str, msgspec.msgpack.Decoder[Any]]

WIRE_ROLES: dict[PeerRole, Role] = {"client": "remote", "worker": "worker"}
UNKNOWN_KEY = Refused(
    reason="The broker does not know this machine's key, or has revoked it. Get a new ticket with `teatro invite`.",
    unknown_key=True,
)
PATIENCE_SECONDS = 10
GOODBYE_SECONDS = 2
# A cut link says nothing. These make the system give such a connection up, and ZeroMQ then opens a new one.
DEAD_LINK_OPTIONS = {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 3, zmq.TCP_KEEPALIVE_INTVL: 1}
DEAD_LINK_OPTIONS |= {zmq.TCP_KEEPALIVE_CNT: 5, zmq.TCP_MAXRT: 8000}


class UnreachableError(TeatroError):
    """No broker answered. It may later."""


class Credentials(msgspec.Struct, frozen=True):
    """What a peer needs to connect, once it has enrolled."""

    address: str
    broker: Key
    role: PeerRole
    secret: Key

    def __repr__(self) -> str:
        return f"Credentials({self.address}, {self.role})"


class RemoteLink(Link):
    """It reconnects by itself, under the same name. A key that the broker turns away arrives as `Refused`.

    Call `receive` at least once in each lease, because that answers the broker's pings. `fileno` does not announce
    a key that is turned away, so a user of it also checks `has_message` every second or so.
    """

    def __init__(
        self, credentials: Credentials, accepts: Accepts, labels: Sequence[str] = (), capacity: int = 0, token: str = ""
    ) -> None:
        role, public = WIRE_ROLES[credentials.role], public_key(credentials.secret)
        session = self._token = token or os.urandom(16).hex()
        name = peer_name(role, public.hex(), session)
        hello = Hello(
            role=role,
            name=name,
            token=session,
            pid=os.getpid(),
            protocol=PROTOCOL_VERSION,
            fingerprint=VERSION,
            labels=tuple(labels),
            capacity=capacity,
            machine=_machine(),
        )
        socket = self._open(hello, accepts)
        self._pulse_file = os.environ.get("TEATRO_PULSE_FILE")
        self._denials = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
        self._sockets.append(self._denials)
        socket.set(zmq.CURVE_SERVERKEY, credentials.broker)
        socket.set(zmq.CURVE_PUBLICKEY, public)
        socket.set(zmq.CURVE_SECRETKEY, credentials.secret)
        socket.set(zmq.IPV6, "[" in credentials.address)
        socket.set(zmq.RECONNECT_IVL, 200)
        socket.set(zmq.CONNECT_TIMEOUT, 3000)
        for option, value in DEAD_LINK_OPTIONS.items():
            socket.set(option, value)
        try:
            socket.connect(credentials.address)
        except zmq.ZMQError as error:
            self.close()
            raise UsageError(f"Cannot connect to {credentials.address}: {error.strerror}.") from None

    def has_message(self) -> bool:
        return super().has_message() or self._is_denied()

    def receive(self) -> tuple[str, Any] | None:
        if (received := super().receive()) is None and self._is_denied():
            self._denials.recv_multipart()
            return "broker", UNKNOWN_KEY
        return received

    def close(self) -> None:
        if self.name.startswith("worker:") and not self._socket.closed:
            self.send("broker", Goodbye(self._token))
        super().close()

    def _is_denied(self) -> bool:
        return bool(self._denials.get(zmq.EVENTS) & int(zmq.POLLIN))  # type: ignore[operator]

    def _answer_ping(self) -> None:
        self.send("broker", Pong())
        if self._pulse_file:  # its age tells a container's probes when the broker was last heard
            with contextlib.suppress(OSError), open(self._pulse_file, "a"):
                os.utime(self._pulse_file)


def enrol(home: Home, ticket: Ticket, patience: float = PATIENCE_SECONDS) -> Credentials:
    """Trade a ticket for a key of this home's own. The same home may bring the same ticket again, even expired.

    Raises `UnreachableError` if no broker answers, and `UsageError` if it refuses.
    """
    own = Credentials(ticket.address, ticket.broker, ticket.role, secret_key(home, b"peer " + ticket.secret))
    request = Enrol(key=public_key(own.secret).hex(), machine=_machine())
    # The own key comes last too, since another process of this home may have just used the ticket.
    for secret in (own.secret, ticket.secret, own.secret):
        answer = _ask(msgspec.structs.replace(own, secret=secret), request, patience)
        if isinstance(answer, Enrolled):
            return own
        if not answer.unknown_key:
            raise UsageError(answer.reason)
    fate = "has expired" if time.time() >= ticket.expires else "has been used already, or was revoked"
    raise UsageError(f"This ticket {fate}. Make a new one with `teatro invite {ticket.role}`.")


def fork_watcher(credentials: Credentials) -> str:
    """Starts a process that says goodbye for this one, however it ends. Returns the token for this one's link.

    The broker cannot tell a killed worker from a reset connection, so without it a task would wait for a whole lease.
    Call it before any thread or ZeroMQ context exists.
    """
    token, (reader, writer) = os.urandom(16).hex(), os.pipe()
    if os.fork():
        os.close(reader)
        return token
    try:
        os.setsid()  # Ctrl+C is for the worker.
        for descriptor in (writer, 0, 1, 2):
            os.close(descriptor)
        os.read(reader, 1)
        _ask(credentials, Goodbye(token), GOODBYE_SECONDS)
    finally:
        os._exit(0)


def unreachable(address: str) -> UnreachableError:
    return UnreachableError(
        f"No broker with the expected key answers at {address}. Check the network, and `teatro broker status` there."
    )


def _ask(credentials: Credentials, request: Enrol | Goodbye, patience: float) -> Enrolled | Refused:
    link, deadline = RemoteLink(credentials, decoders({})), time.monotonic() + patience
    link._hello = seal(("broker",), request)  # so that it answers every greeting, and no worker is announced
    try:
        while (left := deadline - time.monotonic()) > 0:
            if link.wait(left)[0] and (received := link.receive()) and isinstance(received[1], Enrolled | Refused):
                return received[1]
    finally:
        link.close()
    raise unreachable(credentials.address)


def _machine() -> str:
    return os.uname().nodename[:64]
