"""Signs requests to Bedrock (Signature Version 4) with the credentials of the client that started the task."""

import hashlib
import hmac
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import msgspec

from teatro_actors.gateway.connections import parse_url
from teatro_core.runtime import cores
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
        with cores.all_for_children():
            child = subprocess.run(
                command, env={**os.environ, **variables}, input=b"", capture_output=True, timeout=CHAIN_SECONDS
            )
        found: Identity | str = msgspec.json.decode(child.stdout, type=Identity | str)
    except (subprocess.TimeoutExpired, msgspec.DecodeError):
        found = "The search for AWS credentials did not finish."
    if isinstance(found, str):
        raise UsageError(f"{found} Set AWS_BEARER_TOKEN_BEDROCK or AWS_PROFILE, or sign in with the `aws` command.")
    return found


def signed_headers(url: str, region: str, variables: Mapping[str, str], body: Sequence[bytes]) -> dict[str, str]:
    identity, address = identity_for(variables), parse_url(url)
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = f"{now[:8]}/{region}/bedrock/aws4_request"
    headers = {"host": address.netloc.decode(), "x-amz-date": now}
    if identity.token:
        headers["x-amz-security-token"] = identity.token
    body_hash = hashlib.sha256()
    for part in body:
        body_hash.update(part)
    names, lines = ";".join(headers), "".join(f"{name}:{value}\n" for name, value in headers.items())
    request = f"POST\n{quote(address.raw_path.decode())}\n\n{lines}\n{names}\n{body_hash.hexdigest()}"
    signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{identity.secret_key}".encode()
    for step in scope.split("/"):
        key = hmac.digest(key, step.encode(), "sha256")
    signature = hmac.digest(key, signed.encode(), "sha256").hex()
    parts = f"Credential={identity.access_key}/{scope}, SignedHeaders={names}, Signature={signature}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {parts}"}


def forget_identity(variables: Mapping[str, str]) -> None:
    """Drops the cached credentials, since the user may have replaced them."""
    _identities.pop(frozenset(variables.items()), None)
