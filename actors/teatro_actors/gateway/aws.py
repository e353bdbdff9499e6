"""Signs requests to Bedrock (Signature Version 4) with the credentials of the client that started the task."""

import hashlib
import hmac
import os
import sys
import threading
import time
from collections.abc import Mapping
from urllib.parse import quote

import msgspec

from teatro_actors.gateway.connections import parse_url
from teatro_actors.gateway.protocols.base import Body
from teatro_core.runtime.errors import UsageError

CHAIN_SECONDS = 60


class Identity(msgspec.Struct, frozen=True):
    access_key: str
    secret_key: str
    token: str | None = None
    good_until: float = 0


_identities: dict[frozenset[tuple[str, str]], Identity] = {}
_resolving = threading.Lock()


def identity_for(variables: Mapping[str, str]) -> Identity:
    access_key, secret_key = variables.get("AWS_ACCESS_KEY_ID"), variables.get("AWS_SECRET_ACCESS_KEY")
    if access_key and secret_key:  # the chain's first link, which needs no botocore
        return Identity(access_key, secret_key, variables.get("AWS_SESSION_TOKEN"))
    key = frozenset(variables.items())
    with _resolving:
        known = _identities.get(key)
        if known is None or known.good_until < time.time():
            known = _identities[key] = _ask_chain(variables)
        return known


def _ask_chain(variables: Mapping[str, str]) -> Identity:
    """botocore reads its process's environment, and each client has its own, so the chain runs in a child."""
    import subprocess

    command = [sys.executable, "-P", "-m", "teatro_actors.gateway.aws_chain"]
    try:
        child = subprocess.run(
            command, env={**os.environ, **variables}, input=b"", capture_output=True, timeout=CHAIN_SECONDS
        )
        found: Identity | str = msgspec.json.decode(child.stdout, type=Identity | str)
    except (subprocess.TimeoutExpired, msgspec.DecodeError):
        found = "The search for AWS credentials did not finish."
    if isinstance(found, str):
        raise UsageError(f"{found} Set AWS_BEARER_TOKEN_BEDROCK or AWS_PROFILE, or sign in with the `aws` command.")
    return found


class Signer:
    """Signs one transcript's requests. Their settled start is hashed only once."""

    def __init__(self, url: str, region: str) -> None:
        address = parse_url(url)
        self._host = address.netloc.decode()
        self._path = quote(address.raw_path.decode())
        self._region = region
        self._hashed = (0, hashlib.sha256())
        self._key = ("", "", b"")

    def headers(self, variables: Mapping[str, str], body: Body) -> dict[str, str]:
        identity = identity_for(variables)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{self._region}/bedrock/aws4_request"
        headers = {"host": self._host, "x-amz-date": now}
        if identity.token:
            headers["x-amz-security-token"] = identity.token
        names, lines = ";".join(headers), "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = f"POST\n{self._path}\n\n{lines}\n{names}\n{self._hash(body)}"
        signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = hmac.digest(self._signing_key(identity.secret_key, scope), signed.encode(), "sha256").hex()
        parts = f"Credential={identity.access_key}/{scope}, SignedHeaders={names}, Signature={signature}"
        return headers | {"authorization": f"AWS4-HMAC-SHA256 {parts}"}

    def forget(self, variables: Mapping[str, str]) -> None:
        """Look the credentials up again next time, since the user may have mended them."""
        _identities.pop(frozenset(variables.items()), None)

    def _signing_key(self, secret: str, scope: str) -> bytes:
        known_secret, known_scope, key = self._key
        if (known_secret, known_scope) != (secret, scope):
            key = f"AWS4{secret}".encode()
            for part in scope.split("/"):
                key = hmac.digest(key, part.encode(), "sha256")
            self._key = secret, scope, key
        return key

    def _hash(self, body: Body) -> str:
        count, known = self._hashed
        if count >= len(body.parts):  # a superseded request, which lags behind
            count, known = 0, hashlib.sha256()
        running = known.copy()
        for part in body.parts[count:-1]:
            running.update(part)
        self._hashed = len(body.parts) - 1, running.copy()
        running.update(body.parts[-1])
        return running.hexdigest()
