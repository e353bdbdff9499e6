"""The loopback listener to which a browser comes back after a sign-in."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

SIGN_IN_SECONDS = 300


class SignInListener(ThreadingTCPServer):
    """`callback` gets the path and query of the first request that `is_callback` accepts. `redirects` are by path."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.port = self.server_address[1]
        self.redirects: dict[str, str] = {}
        self.is_callback: Callable[[str], bool] = lambda target: False
        self.callback: Future[str] = Future()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """A browser may hang up at any time."""


class _Handler(BaseHTTPRequestHandler):
    server: SignInListener
    timeout = 30

    def do_GET(self) -> None:
        is_open = not self.server.callback.done()
        if is_open and (page := self.server.redirects.get(self.path.partition("?")[0])):
            self.send_response(302)
            self.send_header("Location", page)
            self.end_headers()
        elif is_open and self.server.is_callback(self.path):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(b"You can close this tab and return to the terminal.\n")
            with suppress(InvalidStateError):  # The sign-in was cancelled meanwhile.
                self.server.callback.set_result(self.path)
        else:
            self.send_error(404)

    def log_message(self, *_: Any) -> None:
        """The request line holds the code, so it is not logged."""
