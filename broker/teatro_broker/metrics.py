"""Prometheus metrics and a health check over HTTP. The check needs no token, since a probe has none to give."""

import hmac
import ipaddress
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import TYPE_CHECKING, Any

from teatro_core.runtime.errors import TeatroError
from teatro_core.transport.keys import metrics_token
from teatro_core.transport.tickets import join_address, split_address

if TYPE_CHECKING:
    from teatro_broker.listener import Listener

STALLED_SECONDS = 10


def exposition(listener: "Listener") -> str:
    broker = listener.broker
    workers = broker.workers()
    running = sum(broker.load.running.get(worker.name, 0) for worker in workers)
    clients = sum(peer.hello.role == "remote" for peer in list(broker.by_name.values()))
    figures = (
        ("queue_depth", broker.load.queued, "Work that waits for a worker."),
        ("calls_running", running, "Calls that run on workers."),
        ("workers", len(workers), "Connected workers."),
        ("worker_capacity", sum(worker.capacity for worker in workers), "Calls that the workers can run at once."),
        ("remote_clients", clients, "Connected remote commands."),
        ("messages_routed_total", broker.routed, "Messages that the broker has routed."),
        ("refusals_total", listener.refused, "Keys, tickets and frames that were refused."),
        ("leases_expired_total", listener.lost, "Peers that were dropped for their silence."),
    )
    return "".join(
        f"# HELP teatro_{name} {meaning}\n"
        f"# TYPE teatro_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        f"teatro_{name} {value}\n"
        for name, value, meaning in figures
    )


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: str, listener: "Listener") -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:
            raise TeatroError(f"Cannot serve metrics on {address}: {getattr(error, 'strerror', error)}.") from None
        self.asked, self.address, self.listener = address, join_address(host, self.server_address[1]), listener
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """A scraper that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 5

    def do_GET(self) -> None:
        listener, path = self.server.listener, self.path.partition("?")[0]
        if self._is_from_a_page():
            status, text = 403, "Web pages may not read this. On loopback, name it as localhost or by its address.\n"
        elif path == "/metrics" and not self._has_token():
            status, text = 401, "Send what `teatro broker token` prints, as a bearer token.\n"
        elif path == "/metrics":
            status, text = 200, exposition(listener)
        elif path == "/healthz":
            healthy = listener.socket and listener.broker.has_actors()
            healthy = healthy and time.monotonic() - listener.ticked < STALLED_SECONDS
            status, text = (200, "ok\n") if healthy else (503, "The broker is not routing.\n")
        else:
            status, text = 404, "There are /metrics and /healthz.\n"
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", "Bearer")
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def _is_from_a_page(self) -> bool:
        """A page's own name may be made to lead to loopback. Any other address has names that are not known here."""
        own = str(self.server.server_address[0])
        named = re.sub(r":\d*$", "", self.headers.get("Host", "")).strip("[]").lower()
        if ipaddress.ip_address(own).is_loopback and named not in (
            "localhost",
            own,
            split_address(self.server.asked)[0],
        ):
            return True
        return "Origin" in self.headers or self.headers.get("Sec-Fetch-Site", "none") != "none"

    def _has_token(self) -> bool:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        expected = metrics_token(self.server.listener.broker.home)
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), expected.encode())

    def log_message(self, *_: Any) -> None:
        """Scrapes would fill the log."""
