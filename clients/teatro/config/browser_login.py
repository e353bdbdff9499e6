"""OpenRouter's sign-in: the browser brings a one-time code to a loopback listener, and PKCE turns it into a key."""

import base64
import hashlib
import queue
import secrets
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

from teatro.config.discovery import fetch_json
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.http import client

PATIENCE_SECONDS = 300


def sign_in(
    base_url: str, variables: Mapping[str, str], show: Callable[[str], object], patience: float = PATIENCE_SECONDS
) -> str:
    """Returns a new key for the API at `base_url`. `show` gets the address that the user must open."""
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    path = f"/{secrets.token_urlsafe(24)}"  # so that no other page can hand the listener a code
    codes: queue.SimpleQueue[str] = queue.SimpleQueue()

    class Callback(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            if not secrets.compare_digest(url.path.encode(), path.encode()):
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab and return to the terminal.\n")
            codes.put(parse_qs(url.query).get("code", [""])[0])

        def log_message(self, format: str, *args: object) -> None:
            """The request line holds the code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Callback) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            callback = f"http://localhost:{listener.server_port}{path}"
            query = urlencode({"callback_url": callback, "code_challenge": challenge, "code_challenge_method": "S256"})
            show(f"{'/'.join(base_url.split('/')[:3])}/auth?{query}")
            code = codes.get(timeout=patience)
        except queue.Empty:
            raise TeatroError("The browser did not come back. Try again, or paste a key with --no-browser.") from None
        finally:
            listener.shutdown()
    if not code:
        raise TeatroError("The sign-in was declined, so no key was saved.")
    with client(variables) as http:
        proof = {"code": code, "code_verifier": verifier, "code_challenge_method": "S256"}
        answer = fetch_json(http, "POST", f"{base_url}/auth/keys", json=proof)
    if not isinstance(answer, dict) or not isinstance(key := answer.get("key"), str):
        raise TeatroError(f"{base_url} did not answer with a key. Paste one with --no-browser.")
    return key
