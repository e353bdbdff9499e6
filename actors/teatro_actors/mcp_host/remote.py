"""Connects to a remote server, over streamable HTTP or the older SSE."""

import asyncio
import contextlib
import socket
import ssl
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from teatro_core.util.http import USER_AGENT, httpx, proxy_for, trusted_roots
from teatro_core.util.json_lines import MAX_MESSAGE_SIZE, PAST_THE_LIMIT
from teatro_lib.mcp.config import Entry

REOPEN_SECONDS = 2  # The SDK tries a stream again after one, and gives up after two failures.
# A channel's stream may be idle for days. With these, one that died in silence fails within a minute.
KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPALIVE" if sys.platform == "darwin" else "TCP_KEEPIDLE"), 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 5),
)


class _BoundedResponse(httpx2.Response):
    """Limits the decompressed size of a body that is read whole. The SDK limits only a stream's events."""

    _is_read_whole = False
    on_break: Callable[[], None] | None = None

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size = 0
        try:
            async with contextlib.aclosing(super().aiter_bytes(chunk_size)) as parts:
                async for part in parts:
                    if self._is_read_whole and (size := size + len(part)) > MAX_MESSAGE_SIZE:
                        raise httpx2.StreamError(f"The server's answer {PAST_THE_LIMIT}")
                    yield part
        except httpx2.TransportError:
            if self.on_break:
                self.on_break()
            raise

    async def aread(self) -> bytes:
        self._is_read_whole = True
        return await super().aread()


class HttpTransport(httpx2.AsyncBaseTransport):
    """Obeys the user's proxies and certificates. `challenge` is the latest demand for a sign-in or a further scope.

    `stream_lost` is set once the stream of the server's own messages has failed and has not been opened again.
    """

    def __init__(self, entry: Entry) -> None:
        self.challenge: str | None = None
        self.refusals = 0
        self.status = 0
        self.stream_lost = asyncio.Event()
        self._had_stream = False
        self._loss_timer: asyncio.TimerHandle | None = None
        self._entry = entry
        self._routes: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            self._routes[origin] = self._route(request.url)
        wants_stream = request.method == "GET" and "text/event-stream" in request.headers.get("accept", "")
        try:
            sent = await self._routes[origin].handle_async_request(request)
        except httpx2.TransportError:
            if wants_stream:
                self._note_stream_failure()
            raise
        given = _BoundedResponse(sent.status_code, headers=sent.headers, stream=sent.stream, extensions=sent.extensions)
        if wants_stream and given.is_success:
            if self._loss_timer:
                self._loss_timer.cancel()
            self._had_stream, self._loss_timer, given.on_break = True, None, self._note_stream_failure
        elif wants_stream and given.is_error:
            self._note_stream_failure()
        return given

    def _note_stream_failure(self) -> None:
        if self._had_stream and self._loss_timer is None:
            self._loss_timer = asyncio.get_running_loop().call_later(REOPEN_SECONDS, self.stream_lost.set)

    def note(self, response: httpx2.Response) -> None:
        """Records the status of a request's final response, and any demand for a sign-in."""
        challenge, self.status = response.headers.get("www-authenticate", ""), response.status_code
        if self.status == 401 or (self.status == 403 and "insufficient_scope" in challenge):
            self.challenge = challenge
            self.refusals += 1

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()

    def _route(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        variables = self._entry.env
        context = trusted_roots(variables) if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = None
        if address := proxy_for(httpx.URL(str(url)), variables):
            proxy = httpx2.Proxy(
                address, ssl_context=trusted_roots(variables) if address.startswith("https:") else None
            )
        return httpx2.AsyncHTTPTransport(context, proxy=proxy, socket_options=KEEPALIVE)


def http_client(route: HttpTransport) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(30, read=None)  # a call has a limit of its own, and a channel may be silent for days
    return httpx2.AsyncClient(headers={"user-agent": USER_AGENT}, timeout=timeout, transport=route, trust_env=False)


@contextlib.asynccontextmanager
async def remote_streams(entry: Entry, route: HttpTransport, auth: httpx2.Auth) -> AsyncIterator[tuple[Any, Any]]:
    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        made = http_client(route)
        made.headers.update(entry.headers)
        made.auth = auth
        return made

    if entry.transport == "sse":
        async with sse_client(entry.url, httpx_client_factory=client, max_sse_event_size=MAX_MESSAGE_SIZE) as streams:
            yield streams
        return
    async with (
        client() as http,
        streamable_http_client(
            entry.url, http_client=http, max_sse_event_size=MAX_MESSAGE_SIZE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
