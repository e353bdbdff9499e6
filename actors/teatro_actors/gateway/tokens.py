"""Gets the short-lived tokens that stand in for a key: a ChatGPT sign-in's, Google Cloud's and Microsoft Entra's."""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from teatro_actors.gateway.failures import transient
from teatro_core.messages.model import Credentials
from teatro_core.runtime import cores
from teatro_core.runtime.errors import UsageError
from teatro_core.util.values import origin_of

PROGRAM_SECONDS = 60
MARGIN_SECONDS = 120
ENTRA_SCOPE = "https://ai.azure.com/.default"


class Token(msgspec.Struct, frozen=True):
    value: str
    expires_at: float
    quota_project: str | None = None


class AzureAnswer(msgspec.Struct):
    value: str = msgspec.field(name="accessToken")
    expires_on: float | None = None  # The command prints it from version 2.54 on.


_tokens: dict[object, Token] = {}
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def with_token(credentials: Credentials, base_url: str, rejected: str = "") -> Credentials:
    """Returns the credentials with a token as their key. One that the server has `rejected` is replaced."""
    source, variables = credentials.token_source, credentials.variables
    if source == "chatgpt":
        from teatro_lib.chatgpt.oauth import UnavailableError, access_token

        try:
            value = access_token(credentials.token_file, origin_of(base_url), variables, rejected)
        except UnavailableError as error:
            raise transient("was not asked, since the sign-in could not be renewed", str(error)) from None
        return replace(credentials, api_key=value)
    key = source, frozenset(variables.items())
    with _locks[source]:
        token = _tokens.get(key)
        if token is None or token.value == rejected or token.expires_at - MARGIN_SECONDS < time.time():
            token = _tokens[key] = _from_google(variables) if source == "google" else _from_entra(variables)
    billed = {"x-goog-user-project": token.quota_project} if token.quota_project else {}
    return replace(credentials, api_key=token.value, headers=billed | credentials.headers)


def _from_google(variables: Mapping[str, str]) -> Token:
    """google-auth reads its process's environment, and each client has its own, so it runs in a child."""
    child = _run([sys.executable, "-P", "-m", "teatro_actors.gateway.google_token"], variables)
    try:
        found: Token | str = msgspec.json.decode(child.stdout, type=Token | str)
    except msgspec.DecodeError:
        found = "The search for Google's credentials failed."
    if isinstance(found, str):
        raise UsageError(found)
    return found


def _from_entra(variables: Mapping[str, str]) -> Token:
    remedy = "Set ANTHROPIC_FOUNDRY_API_KEY, or run `az login`."
    try:
        child = _run(["az", "account", "get-access-token", "--scope", ENTRA_SCOPE, "--output", "json"], variables)
    except OSError:
        raise UsageError(f"There is no key, and no `az` command to give a token. {remedy}") from None
    try:
        answer = msgspec.json.decode(child.stdout, type=AzureAnswer)
    except msgspec.DecodeError:
        said = child.stderr.decode(errors="replace").strip().partition("\n")[0][:300].rstrip(".")
        raise UsageError(f"`az` gave no token: {said}. {remedy}") from None
    return Token(answer.value, answer.expires_on or time.time() + 2 * MARGIN_SECONDS)


def _run(command: list[str], variables: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    # Both programs use the library `requests`, which has its own name for the file of certificates.
    roots = {"REQUESTS_CA_BUNDLE": variables["SSL_CERT_FILE"]} if variables.get("SSL_CERT_FILE") else {}
    environment = {**os.environ, **roots, **variables}
    try:
        with cores.all_for_children():
            return subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=PROGRAM_SECONDS)
    except subprocess.TimeoutExpired:
        raise transient(f"was not asked, since no token came within {PROGRAM_SECONDS} s") from None
