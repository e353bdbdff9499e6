"""CURVE keys. Each home has one seed, from which its keys are derived, one for each purpose."""

import hashlib
import hmac
import os

from zmq import curve_public
from zmq.utils import z85

from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, settings_lock, write_text


def secret_key(home: Home, purpose: bytes) -> bytes:
    return hmac.digest(_lasting_secret(home, "seed").encode(), purpose, "sha256")


def metrics_token(home: Home) -> str:
    """It has a file of its own, so that it can be replaced without a new ticket for every peer."""
    return _lasting_secret(home, "metrics-token")


def _lasting_secret(home: Home, name: str) -> str:
    path = home.file("peers", name)
    with settings_lock(home):
        if not (secret := (read_text(path) or "").strip()):
            write_text(path, secret := os.urandom(32).hex(), private=True)
    return secret


def broker_secret(home: Home) -> bytes:
    return secret_key(home, b"broker")


def public_key(secret: bytes) -> bytes:
    return bytes(z85.decode(curve_public(z85.encode(secret))))


def peer_name(role: str, key: str, session: str) -> str:
    """Only the process that holds both the key and the session's secret can have this name."""
    return f"{role}:{hashlib.sha256(f'{key} {session}'.encode()).hexdigest()[:24]}"
