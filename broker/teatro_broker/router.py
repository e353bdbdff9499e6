"""The broker's sockets and admitted peers. It routes envelopes by role without decoding them."""

import os
import time
from collections.abc import Callable
from typing import Any

import zmq

from teatro_broker.relays import Relays
from teatro_broker.routes import ACTORS, ALWAYS_THERE, PAIRED, ROUTES, Peer
from teatro_core.messages import broker as m
from teatro_core.messages.base import Message, encode
from teatro_core.runtime.home import Home
from teatro_core.runtime.log import log
from teatro_core.transport.actor import ON_DEMAND, Boot
from teatro_core.transport.link import QUEUE_LENGTH, seal

_NO_WAIT, _MORE, READABLE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE), int(zmq.POLLIN)
FOLLOW_CLIENTS = ("kernel", "redactor")  # These are told when a client is gone.


class Router:
    def __init__(self, boot: Boot) -> None:
        self.boot = boot
        self.home = Home(boot.home)
        self.local_peers: dict[bytes, Peer] = {}  # by route, as are the next
        self.tcp_peers: dict[bytes, Peer] = {}
        self.by_name: dict[str, Peer] = {}
        self.revoked_clients: frozenset[str] = frozenset()
        self.last_needed = time.monotonic()
        self.load = m.Load()
        self.routed = 0
        self.relays = Relays()
        self.workers_due = 0.0
        self.context = zmq.Context()
        self.watched: list[Any] = []
        self.handlers: dict[Any, Callable[[], None]] = {}

    def new_socket(self) -> "zmq.Socket[bytes]":
        socket = self.context.socket(zmq.ROUTER)
        socket.set(zmq.ROUTER_MANDATORY, 1)
        socket.set(zmq.SNDHWM, QUEUE_LENGTH["client"])
        socket.set(zmq.MAXMSGSIZE, m.MAX_MESSAGE_SIZE + 2**20)
        socket.set(zmq.LINGER, 200)
        return socket

    def watch(self, socket: Any, handler: Callable[[], None]) -> None:
        self.watched.append((socket, READABLE))
        self.handlers[socket] = handler

    def unwatch(self, socket: Any) -> None:
        self.watched.remove((socket, READABLE))
        del self.handlers[socket]
        socket.close()

    def forward(self, sender: Peer, envelope: m.Envelope) -> None:
        role = sender.hello.role
        allowed = ROUTES[role] if role not in PAIRED or envelope.peers == (_partner(sender),) else ()
        frame = encode(m.Envelope((sender.hello.name,), envelope.body))
        self.routed += 1
        for name in envelope.peers:
            peer = self.by_name.get(name)
            if peer and peer.hello.role in allowed:
                self._deliver(peer, frame)
            elif peer:
                log("broker", f"a {role} may not address the {peer.hello.role}")
            elif name in ON_DEMAND and name in allowed:  # its hello brings a `Ready`, and with that a repeat of this
                os.write(self.boot.start_requests, bytes([ON_DEMAND.index(name)]))
            elif (role in FOLLOW_CLIENTS and name.startswith("client:")) or (role == "remote" and allowed):
                self._tell(sender, m.Left(name))

    def add(self, peer: Peer) -> None:
        routes = self._routes(peer)
        if (renamed := routes.get(peer.route)) and renamed.hello.name != peer.hello.name:
            self.remove(renamed)
        if former := self.by_name.get(peer.hello.name):
            self._routes(former).pop(former.route, None)
        routes[peer.route] = self.by_name[peer.hello.name] = peer
        self.last_needed = time.monotonic()
        if self.has_actors():
            self._announce(peer)

    def remove(self, peer: Peer) -> None:
        if self.by_name.get(peer.hello.name) is not peer:
            return
        del self.by_name[peer.hello.name], self._routes(peer)[peer.route]
        if peer.hello.role == "client":
            for follower in filter(None, map(self.by_name.get, FOLLOW_CLIENTS)):
                self._tell(follower, m.Left(peer.hello.name))
        elif peer.hello.role == "worker":
            self._report_workers()

    def _routes(self, peer: Peer) -> dict[bytes, Peer]:
        return self.tcp_peers if peer.key else self.local_peers

    def has_actors(self) -> bool:
        return self.by_name.keys() >= ALWAYS_THERE

    def _announce(self, newcomer: Peer) -> None:
        """Sends `Ready` to a newcomer or, if that is an actor, to all, since anyone's message may have been lost."""
        role = newcomer.hello.role
        if role == "worker":
            self._report_workers()
        concerned = list(self.by_name.values()) if role in ACTORS else [newcomer]
        for peer in sorted(concerned, key=lambda peer: (peer.hello.role not in ACTORS, peer.hello.role != "redactor")):
            stale = not peer.key and peer.hello.fingerprint != self.boot.fingerprint
            self._tell(peer, m.Ready(boot=self.boot.id, stale=stale))
            if peer.hello.role == "redactor":
                self._report_workers()
        self.report_revoked(concerned)

    def report_revoked(self, peers: list[Peer]) -> None:
        if self.revoked_clients:
            for peer in peers:
                if peer.hello.role in ("kernel", "relay"):
                    self._tell(peer, m.Revoked(self.revoked_clients))

    def queue_depth(self) -> int:
        """Counts the calls that wait for a worker, and the tasks that clients hold back for lack of one."""
        peers, now = list(self.local_peers.values()), time.monotonic()  # The metrics server asks from another thread.
        return self.load.queued + sum(peer.held_back for peer in peers if peer.held_back_until > now)

    def workers(self) -> tuple[m.WorkerInfo, ...]:
        peers = list(self.tcp_peers.values())  # The metrics server asks from another thread.
        return tuple(
            m.WorkerInfo(
                name=peer.hello.name,
                labels=peer.hello.labels,
                capacity=peer.hello.capacity,
                machine=peer.hello.machine,
                admitted=peer.since,
            )
            for peer in peers
            if peer.hello.role == "worker"
        )

    def _report_workers(self) -> None:
        if self.has_actors():
            self._tell(self.by_name["redactor"], m.Workers(workers=self.workers(), complete=not self.workers_due))

    def open_relay(self, remote: Peer, peer_id: str = "") -> None:
        if remote.hello.role == "remote" and _partner(remote) not in self.by_name:
            self.relays.start(remote.id, peer_id)

    def _tell(self, peer: Peer, message: Message) -> None:
        self._deliver(peer, seal(("broker",), message))

    def _deliver(self, peer: Peer, frame: bytes) -> None:
        failure = None if peer.lagging else _send(peer.socket, peer.route, frame)
        if failure == zmq.EAGAIN:
            peer.lagging = True
        elif failure and peer.hello.role != "worker":  # A worker may reconnect until its lease ends.
            self.remove(peer)

    def send(self, socket: Any, route: bytes, message: Message) -> None:
        """Sends to a connection that is not admitted."""
        _send(socket, route, seal(("broker",), message))


def _partner(peer: Peer) -> str:
    return f"{'relay' if peer.hello.role == 'remote' else 'remote'}:{peer.id}"


def _send(socket: "zmq.Socket[bytes]", route: bytes, frame: bytes) -> int | None:
    """Returns the error's number if the frame was not queued."""
    try:
        socket.send(route, _MORE)
        socket.send(frame, _NO_WAIT)
    except zmq.ZMQError as error:
        return error.errno
    return None
