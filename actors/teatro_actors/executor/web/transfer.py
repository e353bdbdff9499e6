"""Sends one request and reads its answer, within limits of size and time."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager

from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.features import MAX_PAGE_SIZE
from teatro_core.util.http import USER_AGENT, async_transport, httpx

KEPT_HEADERS = (b"content-type", b"location", b"retry-after")
SECONDS = 30.0
SECONDS_PER_ADDRESS = 4.0  # to connect, while the host has other addresses to try


@asynccontextmanager
async def online(workspace: Workspace, seconds: float = SECONDS) -> AsyncIterator[dict[str, str]]:
    """Limits one call's time on the network, and yields the task's variables, which name its proxies."""
    if not workspace.options.sandbox.network:
        raise ToolError("The network is closed by the setting sandbox.network, so nothing was sent.")
    try:
        async with asyncio.timeout(seconds):
            yield workspace.variables
    except TimeoutError:
        raise ToolError(f"There was no complete result within {seconds:g} s. Try later, or another source.") from None


async def send(
    request: httpx.Request, variables: Mapping[str, str], addresses: Sequence[str] = (), largest: int = MAX_PAGE_SIZE
) -> httpx.Response:
    """Returns the whole answer, without following a redirect. Given `addresses`, it connects to no others."""
    request.headers.update({"user-agent": USER_AGENT, "accept-encoding": "gzip"})
    try:
        async with (
            async_transport(request.url, variables) as transport,
            aclosing(await _open(transport, request, addresses)) as response,
        ):
            body = b"" if response.has_redirect_location else await _read(response, largest)
    except httpx.HTTPError as error:
        reason = str(error) or type(error).__name__
        raise ToolError(f"The request to {request.url.netloc.decode()} failed: {reason}") from None
    headers = [(name, value) for name, value in response.headers.raw if name.lower() in KEPT_HEADERS]
    return httpx.Response(response.status_code, headers=headers, content=body, request=request)


async def _open(
    transport: httpx.AsyncHTTPTransport, request: httpx.Request, addresses: Sequence[str]
) -> httpx.Response:
    for address in addresses[:-1]:
        try:
            return await transport.handle_async_request(_pinned(request, address, SECONDS_PER_ADDRESS))
        except (httpx.ConnectError, httpx.ConnectTimeout):
            continue
    return await transport.handle_async_request(_pinned(request, addresses[-1], None) if addresses else request)


def _pinned(request: httpx.Request, address: str, seconds: float | None) -> httpx.Request:
    """The Host header stays, and the certificate is still checked against the name."""
    extensions = {"sni_hostname": request.url.raw_host.decode().rstrip("."), "timeout": {"connect": seconds}}
    url = request.url.copy_with(host=address)
    return httpx.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=extensions)


async def _read(response: httpx.Response, largest: int) -> bytes:
    """httpx would inflate each piece whole, however large it gets."""
    received = io.BytesIO()
    async for piece in response.aiter_raw():
        received.write(piece)
        _check_size(received.tell(), largest)
    encoding = response.headers.get("content-encoding", "").lower()
    if encoding in ("", "identity"):
        return received.getvalue()
    received.seek(0)
    try:
        body = gzip.GzipFile(fileobj=received).read(largest + 1)
    except (OSError, EOFError, zlib.error):
        raise ToolError("The answer is damaged, or compressed with something other than gzip.") from None
    _check_size(len(body), largest)
    return body


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        raise ToolError(f"The answer is past the limit of {largest / 10**6:g} MB. Download it with bash instead.")
