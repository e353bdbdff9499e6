"""The broker's TCP side: CURVE, the allow-list, enrolment and leases. It is loaded only when the broker listens."""

import re
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
import zmq
from zmq.utils.monitor import parse_monitor_message

from teatro_broker.attempts import Attempts
from teatro_broker.router import Router
from teatro_broker.routes import Peer
from teatro_core.messages import broker as m
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log
from teatro_core.transport import peers
from teatro_core.transport.curve import DEAD_LINK_OPTIONS, UNKNOWN_KEY, WIRE_ROLES
from teatro_core.transport.keys import broker_secret, peer_name
from teatro_core.transport.link import decode_envelope
from teatro_core.transport.tickets import join_address, split_address

if TYPE_CHECKING:
    from teatro_broker.metrics import MetricsServer

RETRY_SECONDS = 5
STALLED_SECONDS = 10
SHUTDOWN_SECONDS = 2  # for the answer to a `broker close` that came over the port itself
LAST_WORD_SECONDS = 1  # a socket that is closed at once may drop what was just sent, whatever its linger
NOTE_SEEN_SECONDS = 3600
MAX_PEERS = 2000
MAX_BROKER_MESSAGE_SIZE = 16 * 1024
REVOKED = "This machine's access was revoked. It needs a new ticket from `teatro invite`."
_decode = msgspec.msgpack.Decoder(m.Hello | m.Enrol | m.Pong | m.Goodbye | m.OpenRelay).decode


class _UnknownKeyError(Exception):
    """The key was revoked or used up after its connection was admitted."""


class Listener:
    def __init__(self, broker: Router) -> None:
        self.broker = broker
        self.settings: peers.Listening | None = None
        self.entries: peers.Entries = {}
        self.peers = broker.tcp_peers
        self.socket: zmq.Socket[bytes] | None = None
        self.metrics: MetricsServer | None = None
        self.address = self.problem = ""
        self.refused = self.lost = 0
        self.ticked = self._reloaded = self._noted = time.monotonic()
        self._bound, self._released = "", float("-inf")
        self._closes_at: float | None = None
        self._old: zmq.Socket[bytes] | None = None
        self._old_until = 0.0
        self._attempts = Attempts()
        self._accepted: zmq.Socket[bytes] | None = None  # It announces each new connection.
        # ZeroMQ asks here about every key. Without an answer CURVE would admit any.
        self._zap = broker.context.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        broker.watch(self._zap, self._authenticate)

    def reload(self) -> None:
        """Bring the sockets and the peers in line with the files."""
        self._reloaded, problem = time.monotonic(), ""
        try:
            self.settings = peers.read_listening(self.broker.home)
            self.entries = peers.read_entries(self.broker.home)
            self._cut_off_revoked()
            self._listen(self.settings.address if self.settings else "")
            self._serve_metrics(self.settings.metrics if self.settings else "")
        except TeatroError as error:
            problem = str(error)
        if problem and problem != self.problem:
            log("broker", "cannot listen; `teatro broker status` says why")
        self.problem = problem

    def report(self, request: int) -> m.Reloaded:
        metrics = self.metrics.address if self.metrics else ""
        address = "" if self._closes_at else self.address
        keys = tuple(peer.key for peer in self.peers.values())
        return m.Reloaded(request=request, address=address, metrics=metrics, problem=self.problem, connected=keys)

    def figures(self) -> tuple[tuple[str, int, str], ...]:
        """Returns each metric's name, value and meaning."""
        broker = self.broker
        workers = broker.workers()
        running = sum(broker.load.running.get(worker.name, 0) for worker in workers)
        clients = sum(peer.hello.role == "remote" for peer in list(broker.by_name.values()))
        return (
            ("queue_depth", broker.queue_depth(), "Work that waits for a worker."),
            ("calls_running", running, "Calls that run on workers."),
            ("workers", len(workers), "Connected workers."),
            ("worker_capacity", sum(worker.capacity for worker in workers), "Calls that the workers can run at once."),
            ("remote_clients", clients, "Connected remote commands."),
            ("messages_routed_total", broker.routed, "Messages that the broker has routed."),
            ("refusals_total", self.refused, "Keys, tickets and frames that were refused."),
            ("leases_expired_total", self.lost, "Peers that were dropped for their silence."),
        )

    def is_healthy(self) -> bool:
        return bool(self.socket) and self.broker.has_actors() and time.monotonic() - self.ticked < STALLED_SECONDS

    def tick(self, now: float) -> None:
        stalled, self.ticked = now - self.ticked > 2, now
        self._attempts.tick(now)
        for peer in list(self.peers.values()):
            if stalled:  # the silence was the broker's own, as when the machine slept
                peer.heard = now
            elif self.settings and now - peer.heard > self.settings.lease_seconds:
                self.lost += 1
                self.broker.remove(peer)
                self.broker.send(peer.socket, peer.route, m.Identify())  # should it wake, it says hello again
        if self._closes_at and now >= self._closes_at:
            self._release("Its broker has stopped listening. Commands that were begun there go on.")
        if now >= self._old_until:
            self._close_old()
        if self.problem and now - self._reloaded > RETRY_SECONDS:
            self.reload()
        if self.peers and now - self._noted > NOTE_SEEN_SECONDS:
            self._note_seen()

    def _listen(self, address: str) -> None:
        if not address and any(peer.hello.role == "remote" for peer in self.peers.values()):
            self._closes_at = self._closes_at or time.monotonic() + SHUTDOWN_SECONDS
            return
        self._closes_at = None
        if not address:
            self._release()
        if not address or (self.socket and address in (self._bound, self.address)):
            return
        secret, (host, port) = broker_secret(self.broker.home), split_address(address)
        if self.socket and port == split_address(self.address)[1]:  # whoever can still reach it comes back
            self._release()
        self._close_old()  # it may hold this very port
        router = self.broker.new_socket()
        router.set(zmq.CURVE_SERVER, 1)
        router.set(zmq.CURVE_SECRETKEY, secret)
        router.set(zmq.ZAP_DOMAIN, b"teatro")
        router.set(zmq.BACKLOG, 1024)
        router.set(zmq.HANDSHAKE_IVL, 10_000)
        for option, value in DEAD_LINK_OPTIONS.items():
            router.set(option, value)
        accepted = router.get_monitor_socket(zmq.EVENT_ACCEPTED, f"inproc://accepted-{time.monotonic_ns()}")
        try:
            found = str(min(socket.getaddrinfo(host, port))[4][0])  # IPv4 first, which is what peers try for a name
            router.set(zmq.IPV6, ":" in found)
            _bind(router, join_address(found, port), self._released + 0.2)
        except (OSError, UnicodeError, zmq.ZMQError) as error:
            router.close()
            accepted.close()
            raise TeatroError(f"Cannot listen on {address}: {getattr(error, 'strerror', error)}.") from None
        bound = join_address(host, split_address(router.get_string(zmq.LAST_ENDPOINT))[1])
        self._release(f"Its broker has moved to {bound}. Add it again with a new ticket from `teatro invite client`.")
        self.socket, self._bound, self.address = router, address, bound
        self._accepted = accepted
        self.broker.watch(router, self._receive)
        self.broker.watch(accepted, self._count_attempts)

    def _release(self, reason: str = "") -> None:
        """With a `reason`, remote commands are told not to wait for the port. Workers always try again."""
        if not (router := self.socket):
            return
        router.disable_monitor()
        self.broker.unwatch(self._accepted)
        self._accepted = None
        told = [peer for peer in self.peers.values() if reason and peer.hello.role == "remote"]
        for peer in list(self.peers.values()):
            self.broker.remove(peer)
        for peer in told:
            self.broker.send(router, peer.route, m.Refused(reason=reason))
        self.socket, self.address, self._closes_at = None, "", None
        self._close_old()
        self._old, self._old_until = router, time.monotonic() + LAST_WORD_SECONDS
        self.broker.handlers[router] = self._ignore_old
        if not told:
            self._close_old()

    def _ignore_old(self) -> None:
        if self._old:
            self._old.recv_multipart()

    def _close_old(self) -> None:
        if self._old:
            self.broker.unwatch(self._old)
            self._old, self._released = None, time.monotonic()

    def _serve_metrics(self, address: str) -> None:
        if self.metrics and address not in (self.metrics.asked, self.metrics.address):
            self.metrics.close()
            self.metrics = None
        if address and not self.metrics:
            from teatro_broker.metrics import MetricsServer

            self.metrics = MetricsServer(address, self.broker.home, self)

    def _count_attempts(self) -> None:
        if self._accepted:
            descriptor = parse_monitor_message(self._accepted.recv_multipart())["value"]
            if not self._attempts.accept(descriptor, split_address(self.address)[1]):
                self.refused += 1

    def _authenticate(self) -> None:
        version, request, _, address, _, mechanism, *credentials = self._zap.recv_multipart()
        key = credentials[0].hex() if mechanism == b"CURVE" else ""
        admitted = self._entry(key) is not None
        if admitted:
            self._attempts.admitted(address.decode())
        else:
            self.refused += 1
        self._zap.send_multipart([version, request, b"200" if admitted else b"400", b"", key.encode(), b""])

    def _entry(self, key: str) -> peers.Entry | None:
        entry = self.entries.get(key)
        return entry if entry and entry.is_valid() else None

    def _receive(self) -> None:
        if not (router := self.socket):
            return
        route, frame = router.recv(), router.recv(copy=False)
        if frame.more:  # no peer of ours sends more frames
            router.recv_multipart()
            return
        key = str(frame.get("User-Id"))
        if (sender := self.peers.get(route)) and sender.key != key:
            self.broker.remove(sender)
            sender = None
        try:
            envelope = decode_envelope(frame.buffer) if len(frame) else None
            if sender:
                sender.heard = time.monotonic()
            if envelope and envelope.peers == ("broker",):
                if len(envelope.body) > MAX_BROKER_MESSAGE_SIZE:
                    raise TeatroError(
                        f"A peer's labels and name may take {MAX_BROKER_MESSAGE_SIZE // 1024} kB at most."
                    )
                self._answer(route, key, sender, _decode(envelope.body))
            elif not (envelope and sender):
                self.broker.send(router, route, m.Identify())
            elif len(envelope.peers) == 1:
                self.broker.forward(sender, envelope)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self.refused += 1
        except _UnknownKeyError:
            self.refused += 1
            self.broker.send(router, route, UNKNOWN_KEY)
        except TeatroError as error:
            self.refused += 1
            self.broker.send(router, route, m.Refused(reason=str(error)))

    def _answer(self, route: bytes, key: str, sender: Peer | None, message: object) -> None:
        match message:
            case m.Pong() | m.OpenRelay() if not sender:
                self.broker.send(self.socket, route, m.Identify())
            case m.Goodbye(token=token):
                if worker := self.broker.by_name.get(peer_name("worker", key, token)):
                    self.broker.remove(worker)
                self.broker.send(self.socket, route, m.Refused(reason="This worker has ended."))
            case m.Hello() | m.Enrol() | m.OpenRelay() if self._closes_at:
                pass
            case m.OpenRelay() if sender:
                self.broker.open_relay(sender, peers.id_of(key))
            case m.Hello():
                self._admit(route, key, message)
            case m.Enrol():
                self._enrol(key, message)
                self.broker.send(self.socket, route, m.Enrolled())

    def _enrol(self, key: str, request: m.Enrol) -> None:
        if not (entry := self._entry(key)) or not re.fullmatch("[0-9a-f]{64}", request.key):
            raise _UnknownKeyError
        if entry.kind != "peer":
            with peers.editing(self.broker.home) as entries:
                peers.enrol(entries, key, request.key, request.machine[:64])
            self.entries = entries

    def _admit(self, route: bytes, key: str, hello: m.Hello) -> None:
        if not (entry := self._entry(key)) or entry.kind != "peer":
            raise _UnknownKeyError
        if hello.protocol != m.PROTOCOL_VERSION:
            raise TeatroError("The broker is of another version. Install the same version of Teatro on both machines.")
        if hello.role != WIRE_ROLES[entry.role] or hello.name != peer_name(hello.role, key, hello.token):
            raise TeatroError(f"This key was invited as a {entry.role}, and can take no other role or name.")
        if len(self.peers) >= MAX_PEERS and hello.name not in self.broker.by_name:
            raise TeatroError(f"The broker has {MAX_PEERS} peers connected, which is its limit.")
        self.broker.add(Peer(self.socket, route, hello, time.time(), key, time.monotonic()))
        if time.time() - entry.seen > NOTE_SEEN_SECONDS:
            self._note_seen()

    def _cut_off_revoked(self) -> None:
        for peer in [peer for peer in self.peers.values() if not self._entry(peer.key)]:
            self.broker.remove(peer)
            self.broker.send(peer.socket, peer.route, m.Refused(reason=REVOKED))
        revoked = (entry.id for entry in self.entries.values() if entry.revoked and entry.role == "client")
        self.broker.revoked_clients = frozenset(revoked)
        self.broker.report_revoked(list(self.broker.by_name.values()))

    def _note_seen(self) -> None:
        self._noted = time.monotonic()
        with suppress(TeatroError), peers.editing(self.broker.home) as entries:
            for key in entries.keys() & {peer.key for peer in self.peers.values()}:
                entries[key].seen = int(time.time())
            self.entries = entries
        self._cut_off_revoked()


def _bind(router: "zmq.Socket[bytes]", address: str, patient_until: float) -> None:
    """ZeroMQ closes a socket in the background, so a port that was just given up may be taken for a moment more."""
    while time.monotonic() < patient_until:
        with suppress(zmq.ZMQError):
            router.bind(address)
            return
        time.sleep(0.01)
    router.bind(address)
