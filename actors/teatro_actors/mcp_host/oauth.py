"""Signs in to remote servers. The SDK speaks OAuth; this module keeps the tokens and receives the browser."""

import asyncio
import contextlib
import dataclasses
import os
import re
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp.client import oauth as sdk

from teatro_actors.mcp_host.remote import HttpTransport, http_client
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.values import LOOPBACK_NAMES, origin_of
from teatro_lib.mcp.config import Entry
from teatro_lib.mcp.sign_ins import SignIn, SignInFile
from teatro_lib.sign_in_listener import SIGN_IN_SECONDS, SignInListener

REVOKING_SECONDS = 15
_STEPS = sdk.OAuthSteps()
# By file. A refresh token may be good for one use only, so connections to one address take turns.
_renewing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


def _read(file: SignInFile) -> sdk.Tokens | None:
    with contextlib.suppress(ValueError):
        return sdk.Tokens.model_validate(saved.tokens) if (saved := file.read()) else None
    return None


def _write(file: SignInFile, tokens: sdk.Tokens) -> None:
    file.write(SignIn(tokens.model_dump(mode="json")))


def _context(entry: Entry, issuer: str = "", redirect: str | None = None) -> sdk.StepContext:
    """Builds the SDK's context. A client that the user registered is bound to `issuer`, once that is known."""
    oauth, client = entry.oauth, None
    if oauth.client_id and issuer:
        secret = oauth.client_secret or None
        client = sdk.RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=secret)
    return sdk.StepContext(
        server_url=entry.url,
        settings=sdk.ServerSettings(
            client=client,
            scopes=oauth.scopes or None,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=_is_registered(entry),
        ),
        client_name="Teatro",
        client_metadata_url=oauth.client_metadata_url or None,
        http_client_factory=lambda: http_client(HttpTransport(entry)),
    )


def _is_registered(entry: Entry) -> bool:
    return bool(entry.oauth.client_id or entry.oauth.client_metadata_url)


def explained(error: sdk.OAuthError) -> str:
    """Rewords an SDK error, whose own advice is for programmers and names its arguments."""
    if isinstance(error, sdk.PreRegistrationRequiredError):
        return "The server registers no clients. Register one yourself, and set oauth.clientId and oauth.callbackPort"
    if error.reason == "access_denied":
        return f"The sign-in was declined: {error.description or error.error_code}"
    return re.sub(r"\. [^.]*ServerSettings.*", "", str(error))


async def sign_out(entry: Entry, file: SignInFile) -> bool:
    """Deletes the saved tokens, and returns whether the server revoked them (RFC 7009). Raises if it refuses."""
    async with asyncio.timeout(REVOKING_SECONDS):
        async with _renewing[file.path]:  # a renewal that is under way brings the tokens that count
            tokens = _read(file)
            file.remove()
        if tokens is None:
            return False
        context = _context(entry, tokens.authorization_server.issuer)
        if not await _STEPS.revoke(context, tokens):
            return False
        if tokens.refresh_token and not tokens.expired:
            # A server need not end the access token along with the refresh token.
            await _STEPS.revoke(context, tokens.model_copy(update={"refresh_token": None}))
        return True


class SavedAuth(httpx2.Auth):
    """Sends the saved token, and renews it when the server refuses it. It never registers, and opens no browser."""

    def __init__(self, entry: Entry, file: SignInFile, route: HttpTransport) -> None:
        self._entry, self._file, self._route = entry, file, route

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        tokens = _read(self._file) if self._entry.oauth.enabled else None
        if tokens:
            request.headers["authorization"] = f"Bearer {tokens.access_token}"
        response = yield request
        # A cancelled call must not lose the answer to a refresh token that it has spent.
        if tokens and response.status_code == 401 and (renewed := await asyncio.shield(self._renewed(tokens))):
            request.headers["authorization"] = f"Bearer {renewed.access_token}"
            response = yield request
        self._route.note(response)

    async def _renewed(self, refused: sdk.Tokens) -> sdk.Tokens | None:
        """Refreshes the refused tokens. Returns None if only a new sign-in would help."""
        async with _renewing[self._file.path]:
            if (saved := _read(self._file)) != refused:
                return saved
            try:
                tokens = await _STEPS.refresh(_context(self._entry, refused.authorization_server.issuer), refused)
            except sdk.AuthorizationRequiredError:
                return None
            if _read(self._file) == refused:  # else the user has signed out or in meanwhile
                _write(self._file, tokens)
            return _read(self._file)


class BrowserSignIn:
    """Sends the browser to the sign-in page through a loopback listener, and gets the code when it comes back.

    The user is shown only the listener's address, since the redactor would mask parts of the page's.
    """

    def __init__(self, entry: Entry, file: SignInFile, show: Callable[[str], None]) -> None:
        _require_encryption(entry.url)
        self._entry, self._file, self._show = entry, file, show

    async def sign_in(self, challenge_header: str | None) -> None:
        """Signs in, given the server's latest challenge. Only new tokens are saved, so a failure loses nothing."""
        port = self._entry.oauth.callback_port
        try:
            listener = SignInListener(port)
        except OSError:
            raise TeatroError(f"Port {port} is in use. Free it, or change oauth.callbackPort.") from None
        with listener:
            origin, start = f"http://127.0.0.1:{listener.port}", f"/{os.urandom(8).hex()}"
            context, pending = await self._begin(origin, challenge_header)
            _require_encryption(pending.url)
            listener.redirects[start] = pending.url
            listener.is_callback = lambda target: _has_state(target, pending.state)
            self._show(f"To sign in at {urlsplit(pending.url).hostname}, open {origin}{start}")
            try:
                callback = await asyncio.wait_for(asyncio.wrap_future(listener.callback), SIGN_IN_SECONDS)
            except TimeoutError:
                raise TeatroError(f"The browser did not come back within {SIGN_IN_SECONDS // 60} minutes.") from None
        _write(self._file, await _STEPS.finish_authorization(context, pending, origin + callback))

    async def _begin(
        self, origin: str, challenge_header: str | None
    ) -> tuple[sdk.StepContext, sdk.PendingAuthorization]:
        entry, earlier = self._entry, _read(self._file)
        refusal = httpx2.Response(
            200 if challenge_header is None else 401, headers={"www-authenticate": challenge_header or ""}
        )
        challenge = sdk.Challenge.from_response(refusal, entry.url)
        found = await _discover(dataclasses.replace(_context(entry), challenge=challenge, tokens=earlier))
        # A path of its own for each issuer keeps one from passing a visit on to another, and getting that one's code.
        redirect = f"{origin}/callback" if _is_registered(entry) else origin + "/{issuer_hash}/callback"
        context = _context(entry, found.authorization_server.issuer, redirect)
        context = dataclasses.replace(context, challenge=challenge, tokens=earlier)
        scopes = await _STEPS.select_scopes(context, found)
        if entry.oauth.scopes and "offline_access" in found.authorization_server.scopes_supported:
            scopes = list(dict.fromkeys([*scopes, "offline_access"]))
        client = await _STEPS.get_client(context, found, scopes)
        return context, await _STEPS.start_authorization(context, found, client, scopes)


def _has_state(target: str, state: str) -> bool:
    return secrets.compare_digest(dict(parse_qsl(urlsplit(target).query)).get("state", "").encode(), state.encode())


async def _discover(context: sdk.StepContext) -> sdk.Discovery:
    """Finds the authorization server. A 2025-03-26 server may name any issuer, if all is on its own origin."""
    try:
        return await _STEPS.discover(context)
    except sdk.OAuthError as error:
        if error.reason != "issuer_mismatch":
            raise
        lenient = sdk.ServerSettings(skip_issuer_metadata_validation=True)
        found = await _STEPS.discover(dataclasses.replace(context, settings=lenient))
        server = found.authorization_server
        places = (server.issuer, server.token_endpoint, server.authorization_endpoint or server.issuer)
        if set(map(origin_of, places)) != {origin_of(context.server_url)}:
            raise
        return found


def _require_encryption(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in LOOPBACK_NAMES):
        raise UsageError(f"Signing in needs https, and the address of {parts.hostname or 'the page'} does not use it.")
