"""Prometheus metrics and a health check over HTTP. The check needs no token, since a probe has none to give."""

import hmac
import ipaddress
import re
import socket
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol

from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.transport.keys import metrics_token
from teatro_core.transport.tickets import join_address, split_address


class Source(Protocol):
    """The listener answers these from the server's threads."""

    def figures(self) -> Iterable[tuple[str, int, str]]: ...

    def is_healthy(self) -> bool: ...


def exposition(source: Source) -> str:
    return "".join(
        f"# HELP teatro_{name} {meaning}\n"
        f"# TYPE teatro_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        f"teatro_{name} {value}\n"
        for name, value, meaning in source.figures()
    )


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address: str, home: Home, source: Source) -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:
            raise TeatroError(f"Cannot serve metrics on {address}: {getattr(error, 'strerror', error)}.") from None
        self.asked, self.address = address, join_address(host, self.server_address[1])
        self.home, self.source = home, source
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """A scraper that hangs up is not worth logging."""


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 5

    def do_GET(self) -> None:
        source, path = self.server.source, self.path.partition("?")[0]
        if self._is_from_a_page():
            status, text = 403, "Web pages may not read this. On loopback, name it as localhost or by its address.\n"
        elif path == "/metrics" and not self._has_token():
            status, text = 401, "Send what `teatro broker token` prints, as a bearer token.\n"
        elif path == "/metrics":
            status, text = 200, exposition(source)
        elif path == "/healthz":
            status, text = (200, "ok\n") if source.is_healthy() else (503, "The broker is not routing.\n")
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
        """On loopback the Host header is checked too, since a page can make its own name resolve to loopback."""
        own = str(self.server.server_address[0])
        named = re.sub(r":\d*$", "", self.headers.get("Host", "")).strip("[]").lower()
        local_names = ("localhost", own, split_address(self.server.asked)[0])
        if ipaddress.ip_address(own).is_loopback and named not in local_names:
            return True
        return "Origin" in self.headers or self.headers.get("Sec-Fetch-Site", "none") != "none"

    def _has_token(self) -> bool:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        expected = metrics_token(self.server.home)
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), expected.encode())

    def log_message(self, *_: Any) -> None:
        """Scrapes would fill the log."""
