"""The broker's process: it admits local peers, answers their requests, and exits when nobody needs it."""

import os
import resource
import signal
import sys
import time
from _operator import _compare_digest as same_secret  # hmac would load OpenSSL
from typing import TYPE_CHECKING

import msgspec
import zmq

from teatro_broker.router import READABLE, Router
from teatro_broker.routes import ACTORS, ALWAYS_THERE, LOCAL_GUESTS, Peer
from teatro_broker.shared_core import SharedCore
from teatro_core.messages import broker as m
from teatro_core.runtime import startup
from teatro_core.runtime.log import log
from teatro_core.transport.actor import Boot
from teatro_core.transport.link import decode_envelope

if TYPE_CHECKING:
    from teatro_broker.listener import Listener

ToBroker = m.Hello | m.Busy | m.ListProcesses | m.GiveWay | m.Load | m.ListWorkers | m.Reload | m.OpenRelay
TICK_SECONDS = 0.25
PING_SECONDS = 1
HELD_BACK_SECONDS = 5
RETURN_SECONDS = 5  # how long the workers of a restarted broker are given to come back
MAX_MEMORY = 2 * 2**30  # The largest message is held about five times over on its way through.


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Broker(Router):
    decode = msgspec.msgpack.Decoder(ToBroker).decode

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self.started = time.time()
        self.first_peak = _peak_memory()  # It may be inherited from a larger process.
        self.busy = True  # until the kernel says otherwise
        self.giving_way = False
        self.shared_core = SharedCore()
        self.last_ping = time.monotonic()
        self.listener: Listener | None = None
        self.socket = self.new_socket()
        os.set_blocking(boot.resource, False)
        self.socket.set(zmq.USE_FD, boot.resource)
        self.socket.bind(f"ipc://{self.home.broker_socket}")
        self.watch(self.socket, self._receive)
        if os.path.exists(self.home.file("peers", "listening.json")):
            self.workers_due = time.monotonic() + RETURN_SECONDS
            self._reload()

    def run(self) -> None:
        wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGTERM, lambda *_: None)
        self.watched += [(self.boot.lifeline, READABLE), (wakeups, READABLE)]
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
                self._restart_if_flooded()
                if not self._tick(now):
                    break
        self.relays.close()
        self.context.destroy(linger=200)

    def _restart_if_flooded(self) -> None:
        """ZeroMQ bounds neither the parts of a message nor the bytes in its queues, and does not tell whose they are.

        The supervisor starts a new broker, to which every peer repeats what still awaits an answer.
        """
        if (grown := _peak_memory() - self.first_peak) > MAX_MEMORY:
            log("broker", f"peers have filled {grown >> 20} MiB; restarting. If this repeats, look at `teatro peers`")
            self.relays.close()
            os._exit(1)

    def _receive(self) -> None:
        route, frame = self.socket.recv(), self.socket.recv()
        while self.socket.get(zmq.RCVMORE):  # no peer of ours sends more frames
            self.socket.recv()
        if not frame:
            self.send(self.socket, route, m.Identify())
            return
        try:
            envelope = decode_envelope(frame)
            sender = self.local_peers.get(route)
            if envelope.peers == ("broker",):
                self._answer(route, sender, self.decode(envelope.body))
            elif sender:
                self.forward(sender, envelope)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            log("broker", "dropped a malformed frame")

    def _answer(self, route: bytes, sender: Peer | None, message: ToBroker) -> None:
        match message:
            case m.Hello():
                self._admit(route, message)
            case m.Busy(busy=busy) if sender and sender.hello.role == "kernel":
                self.busy, self.last_needed = busy, time.monotonic()
                if message.several:
                    self.shared_core.release(self._actor_pids())
                elif busy:
                    self.shared_core.gather(self._actor_pids())
            case m.Load() if sender and sender.hello.role == "redactor":
                self.load = message
            case m.GiveWay() if sender:
                self._give_way()
            case m.ListProcesses(request=request) if sender:
                self._tell(sender, m.Processes(request=request, processes=self._processes(sender)))
            case m.ListWorkers(request=request) if sender:
                sender.held_back, sender.held_back_until = message.held_back, time.monotonic() + HELD_BACK_SECONDS
                workers, complete = self.workers(), not self.workers_due
                load = msgspec.structs.replace(self.load, queued=self.queue_depth())
                self._tell(sender, m.WorkerList(request=request, workers=workers, load=load, complete=complete))
            case m.Reload(request=request) if sender:
                self._tell(sender, self._reload().report(request))
            case m.OpenRelay() if sender:
                self.open_relay(sender)

    def _actor_pids(self) -> dict[str, int]:
        others = {role: self.by_name[role].hello.pid for role in ALWAYS_THERE & self.by_name.keys()}
        return others | {"broker": os.getpid()}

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

    def _give_way(self) -> None:
        if not self.giving_way:
            log("broker", "a client of another version, or with wider limits, has come; exiting once no task runs")
        self.giving_way = True

    def _processes(self, asker: Peer) -> tuple[m.Process, ...]:
        own = (
            m.Process(role="supervisor", pid=os.getppid(), started=self.started),
            m.Process(role="broker", pid=os.getpid(), started=self.started),
        )
        peers = sorted(self.local_peers.values(), key=lambda peer: (peer.hello.role not in ACTORS, peer.hello.role))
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
        self.relays.reap()
        if pinging and not self.busy:  # This waits for a tick, since a script's next task often follows at once.
            self.shared_core.release(self._actor_pids())
        if 0 < self.workers_due <= now:
            self.workers_due = 0
            self._report_workers()
        wanted = any(peer.hello.role not in ACTORS for peer in self.by_name.values())
        if self.busy or ((wanted or (self.listener and self.listener.settings)) and not self.giving_way):
            self.last_needed = now
        return now - self.last_needed < (TICK_SECONDS if self.giving_way else self.boot.idle_seconds)
