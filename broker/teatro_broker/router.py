"""The broker: admits peers, and routes envelopes by role without decoding them."""

import os
import signal
import time
from _operator import _compare_digest as same_secret  # hmac would load OpenSSL
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
import zmq

from teatro_broker.routes import ACTORS, ALWAYS_THERE, LOCAL_GUESTS, PAIRED, ROUTES, Peer
from teatro_core.messages import broker as m
from teatro_core.messages.base import Message, encode
from teatro_core.runtime import startup
from teatro_core.runtime.actor import ON_DEMAND, Boot
from teatro_core.runtime.home import Home
from teatro_core.runtime.log import log
from teatro_core.transport.link import QUEUE_LENGTH, decode_envelope, seal

if TYPE_CHECKING:
    from teatro_broker.listener import Listener
    from teatro_broker.relays import Relays

ToBroker = m.Hello | m.Busy | m.ListProcesses | m.GiveWay | m.Load | m.ListWorkers | m.Reload | m.OpenRelay
TICK_SECONDS = 0.25
PING_SECONDS = 1
RETURN_SECONDS = 5  # how long the workers of a restarted broker are given to come back
_NO_WAIT, _MORE, _READABLE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE), int(zmq.POLLIN)


class Broker:
    decode = msgspec.msgpack.Decoder(ToBroker).decode

    def __init__(self, boot: Boot) -> None:
        self.boot = boot
        self.home = Home(boot.home)
        self.started = time.time()
        self.by_route: dict[bytes, Peer] = {}  # local peers only
        self.by_name: dict[str, Peer] = {}
        self.busy = True  # until the kernel says otherwise
        self.giving_way = False
        self.last_needed = self.last_ping = time.monotonic()
        self.load = m.Load()
        self.routed = 0
        self.listener: Listener | None = None
        self.relays: Relays | None = None
        self.workers_due = 0.0
        self.context = zmq.Context()
        self.watched: list[Any] = []
        self.handlers: dict[Any, Callable[[], None]] = {}
        self.socket = self.new_router()
        os.set_blocking(boot.resource, False)
        self.socket.set(zmq.USE_FD, boot.resource)
        self.socket.bind(f"ipc://{self.home.broker_socket}")
        self.watch(self.socket, self._receive)
        if os.path.exists(self.home.file("peers", "listening.json")):
            self.workers_due = time.monotonic() + RETURN_SECONDS
            self._reload()

    def new_router(self) -> "zmq.Socket[bytes]":
        socket = self.context.socket(zmq.ROUTER)
        socket.set(zmq.ROUTER_MANDATORY, 1)
        socket.set(zmq.SNDHWM, QUEUE_LENGTH["client"])
        socket.set(zmq.MAXMSGSIZE, m.MAX_MESSAGE_SIZE + 2**20)
        socket.set(zmq.LINGER, 200)
        return socket

    def watch(self, socket: Any, handler: Callable[[], None]) -> None:
        self.watched.append((socket, _READABLE))
        self.handlers[socket] = handler

    def unwatch(self, socket: Any) -> None:
        self.watched.remove((socket, _READABLE))
        del self.handlers[socket]
        socket.close()

    def run(self) -> None:
        wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGTERM, lambda *_: None)
        self.watched += [(self.boot.lifeline, _READABLE), (wakeups, _READABLE)]
        next_tick, last_moment = 0.0, float("inf")
        while True:
            ready = zmq.zmq_poll(self.watched, int(TICK_SECONDS * 1000))
            now = time.monotonic()
            for item, _ in ready:
                if handler := self.handlers.get(item):
                    handler()
                elif type(item) is int:  # it is time to go, once what waits is delivered
                    last_moment = min(last_moment, now + 1 if any(i is self.socket for i, _ in ready) else now)
            if now >= last_moment:
                break
            if now >= next_tick:
                next_tick = now + TICK_SECONDS
                if not self._tick(now):
                    break
        if self.relays:
            self.relays.close()
        self.context.destroy(linger=200)

    def _receive(self) -> None:
        route, frame = self.socket.recv(), self.socket.recv()
        while self.socket.get(zmq.RCVMORE):  # no peer of ours sends more frames
            self.socket.recv()
        if not frame:
            self.send(self.socket, route, m.Identify())
            return
        try:
            envelope = decode_envelope(frame)
            sender = self.by_route.get(route)
            if envelope.peers == ("broker",):
                self._answer(route, sender, self.decode(envelope.body))
            elif sender:
                self.forward(sender, envelope)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            log("broker", "dropped a malformed frame")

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
            elif (role == "kernel" and name.startswith("client:")) or (role == "remote" and allowed):
                self._tell(sender, m.Left(name))

    def _answer(self, route: bytes, sender: Peer | None, message: ToBroker) -> None:
        match message:
            case m.Hello():
                self._admit(route, message)
            case m.Busy(busy=busy) if sender and sender.hello.role == "kernel":
                self.busy, self.last_needed = busy, time.monotonic()
            case m.Load() if sender and sender.hello.role == "redactor":
                self.load = message
            case m.GiveWay() if sender:
                self._give_way()
            case m.ListProcesses(request=request) if sender:
                self._tell(sender, m.Processes(request=request, processes=self._processes(sender)))
            case m.ListWorkers(request=request) if sender:
                self._tell(
                    sender,
                    m.WorkerList(
                        request=request, workers=self.workers(), load=self.load, complete=not self.workers_due
                    ),
                )
            case m.Reload(request=request) if sender:
                self._tell(sender, self._reload().report(request))
            case m.OpenRelay() if sender:
                self.open_relay(sender)

    def _admit(self, route: bytes, hello: m.Hello) -> None:
        is_guest = hello.role in LOCAL_GUESTS
        try:
            token = startup.read_token(self.home) if is_guest else self.boot.token
        except OSError:
            token = os.urandom(32).hex()
        named_rightly = hello.name.startswith(f"{hello.role}:") if is_guest else hello.name == hello.role in ACTORS
        if not (named_rightly and same_secret(hello.token.encode(), token.encode())):
            self.send(self.socket, route, m.Refused(reason="The broker does not know this token."))
        elif hello.protocol != m.PROTOCOL_VERSION:
            self._give_way()
            self.send(self.socket, route, m.Refused(reason="The running broker is of another version.", stale=True))
        else:
            self.add(Peer(self.socket, route, hello, time.time()))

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
        if peer.hello.role == "client" and (kernel := self.by_name.get("kernel")):
            self._tell(kernel, m.Left(peer.hello.name))
        elif peer.hello.role == "worker":
            self._report_workers()

    def _routes(self, peer: Peer) -> dict[bytes, Peer]:
        return self.listener.peers if peer.key and self.listener else self.by_route

    def has_actors(self) -> bool:
        return self.by_name.keys() >= ALWAYS_THERE

    def _give_way(self) -> None:
        if not self.giving_way:
            log("broker", "a client of another version, or with wider limits, has come; exiting once no task runs")
        self.giving_way = True

    def _announce(self, newcomer: Peer) -> None:
        """Messages to or from an actor may have been anyone's, so its return concerns all. Actors hear first."""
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
        if self.listener and (revoked := self.listener.revoked_clients):
            for peer in peers:
                if peer.hello.role in ("kernel", "relay"):
                    self._tell(peer, m.Revoked(revoked))

    def workers(self) -> tuple[m.WorkerInfo, ...]:
        peers = list(self.listener.peers.values()) if self.listener else ()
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

    def _processes(self, asker: Peer) -> tuple[m.Process, ...]:
        own = (
            m.Process(role="supervisor", pid=os.getppid(), started=self.started),
            m.Process(role="broker", pid=os.getpid(), started=self.started),
        )
        peers = sorted(self.by_route.values(), key=lambda peer: (peer.hello.role not in ACTORS, peer.hello.role))
        return *own, *(
            m.Process(role=peer.hello.role, pid=peer.hello.pid, started=peer.since)
            for peer in peers
            if peer is not asker
        )

    def _reload(self) -> "Listener":
        from teatro_broker.listener import Listener

        self.listener = self.listener or Listener(self)
        self.listener.reload()
        return self.listener

    def open_relay(self, remote: Peer, peer_id: str = "") -> None:
        from teatro_broker.relays import Relays

        if remote.hello.role == "remote" and _partner(remote) not in self.by_name:
            self.relays = self.relays or Relays()
            self.relays.start(remote.id, peer_id)

    def _tick(self, now: float) -> bool:
        """Look after slow and departed peers. Returns whether the broker is still needed."""
        pinging = now - self.last_ping >= PING_SECONDS
        self.last_ping = now if pinging else self.last_ping
        for peer in list(self.by_name.values()):
            if peer.lagging:
                peer.lagging = False
                self._tell(peer, m.Ping())
                if not peer.lagging and peer.hello.name in self.by_name:
                    peer.since = time.time() if peer.key else peer.since
                    self._announce(peer)
            elif pinging and peer.hello.role not in ACTORS:
                self._tell(peer, m.Busy(self.busy) if peer.hello.role == "relay" else m.Ping())
        if self.listener:
            self.listener.tick(now)
        if self.relays:
            self.relays.reap()
        if 0 < self.workers_due <= now:
            self.workers_due = 0
            self._report_workers()
        wanted = any(peer.hello.role not in ACTORS for peer in self.by_name.values())
        if self.busy or ((wanted or (self.listener and self.listener.settings)) and not self.giving_way):
            self.last_needed = now
        return now - self.last_needed < (TICK_SECONDS if self.giving_way else self.boot.idle_seconds)

    def _tell(self, peer: Peer, message: Message) -> None:
        self._deliver(peer, seal(("broker",), message))

    def _deliver(self, peer: Peer, frame: bytes) -> None:
        failure = None if peer.lagging else _send(peer.socket, peer.route, frame)
        if failure == zmq.EAGAIN:
            peer.lagging = True
        elif failure and peer.hello.role != "worker":  # A worker may reconnect until its lease ends.
            self.remove(peer)

    def send(self, socket: Any, route: bytes, message: Message) -> None:
        """To a connection that is not admitted."""
        _send(socket, route, seal(("broker",), message))


def _partner(peer: Peer) -> str:
    return f"{'relay' if peer.hello.role == 'remote' else 'remote'}:{peer.id}"


def _send(socket: "zmq.Socket[bytes]", route: bytes, frame: bytes) -> int | None:
    """The error's number if the frame was not queued."""
    try:
        socket.send(route, _MORE)
        socket.send(frame, _NO_WAIT)
    except zmq.ZMQError as error:
        return error.errno
    return None
