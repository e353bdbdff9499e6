"""Speaks HTTP to a company's proxy, and to a command that takes the executor for that proxy."""

import asyncio
import base64
import contextlib
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import h11

from teatro_actors.executor.network.linux import Endpoint
from teatro_actors.executor.network.listeners import CHUNK, Stream, pass_on
from teatro_core.util.http import httpx, proxy_for, trusted_roots

_PORTS = {"http": 80, "https": 443}
_FOR_ONE_HOP = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"expect")


class ProxyError(OSError):
    """Its text is for the model, and never holds the proxy's password."""


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxy_endpoints(variables: Mapping[str, str]) -> set[Endpoint]:
    found = set()
    for name, value in variables.items():
        if value and name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            with contextlib.suppress(ValueError):
                url = urlsplit(value if "://" in value else f"http://{value}")
                found.add((url.hostname or "", url.port or _PORTS.get(url.scheme, 0)))
    return found


def proxy_to(host: str, port: int, is_plain_http: bool, variables: Mapping[str, str]) -> str | None:
    return proxy_for(httpx.URL(scheme="http" if is_plain_http else "https", host=host, port=port), variables)


async def open_proxy(proxy: str, variables: Mapping[str, str]) -> Stream:
    try:
        url = urlsplit(proxy)
        port = url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        raise ProxyError("the machine's proxy is not an HTTP proxy, so the sandbox cannot use it") from None
    context = trusted_roots(variables) if url.scheme == "https" else None
    try:
        return await asyncio.open_connection(url.hostname, port, ssl=context)
    except OSError as error:
        raise ProxyError(f"the machine's proxy could not be reached ({error})") from None


def _credentials(proxy: str) -> list[tuple[bytes, bytes]]:
    url = urlsplit(proxy)
    if url.username is None:
        return []
    pair = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair))]


async def tunnel(proxy: str, host: str, port: int, variables: Mapping[str, str]) -> Stream:
    reader, writer = await open_proxy(proxy, variables)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(writer.close)
        target = authority(host, port).encode()
        request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *_credentials(proxy)])
        writer.write(h11.Connection(h11.CLIENT).send(request))
        try:
            status = int((await reader.readuntil(b"\r\n\r\n")).split()[1])
        except (ValueError, IndexError, EOFError, asyncio.LimitOverrunError):
            raise ProxyError("the machine's proxy did not answer in HTTP") from None
        if not 200 <= status < 300:
            raise ProxyError(f"the machine's proxy answered with the status {status}")
        on_failure.pop_all()
    return reader, writer


class Request:
    """One HTTP request of a command. It is parsed and written anew, so that a proxy reads no other host into it."""

    def __init__(self, command: Stream) -> None:
        self._reader, self._writer = command
        self._parser = h11.Connection(h11.SERVER)

    async def read_head(self) -> None:
        head = await self._next()
        if not isinstance(head, h11.Request):
            raise ConnectionResetError
        self._head = head
        self.is_tunnel = head.method == b"CONNECT"

    def destination(self) -> Endpoint:
        """Returns the host that a request to a proxy names."""
        try:
            url = urlsplit(("//" if self.is_tunnel else "") + self._head.target.decode())
            return (url.hostname or "").rstrip("."), url.port or 80
        except ValueError:
            raise ProxyError("the request names no host") from None

    def accept_tunnel(self, server: Stream) -> None:
        self._writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        server[1].write(self._parser.trailing_data[0])

    async def forward(self, server: Stream, host: str, port: int, proxy: str | None) -> None:
        """Sends the request to `host` or its proxy, and passes the answer back. The connection then closes."""
        place, path = authority(host, port).removesuffix(":80").encode(), self._head.target
        if not path.startswith(b"/"):
            path = b"/" + path.partition(b"//")[2].partition(b"/")[2]
        headers = [(name, value) for name, value in self._head.headers.raw_items() if name.lower() not in _FOR_ONE_HOP]
        if any(name == b"transfer-encoding" for name, _ in self._head.headers):
            headers = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        headers = [(b"Host", place), *headers, (b"Connection", b"close"), *(_credentials(proxy) if proxy else ())]
        if self.is_tunnel:
            raise ProxyError("a tunnel cannot be opened through another host")
        if self._parser.they_are_waiting_for_100_continue:
            self._writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        sender = h11.Connection(h11.CLIENT)
        target = b"http://" + place + path if proxy else path
        server[1].write(sender.send(h11.Request(method=self._head.method, target=target, headers=headers)))
        while isinstance(part := await self._next(), h11.Data):
            server[1].write(sender.send(part))
            await server[1].drain()
        server[1].write(sender.send(h11.EndOfMessage()))
        await pass_on(server[0], self._writer)

    async def _next(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._reader.read(CHUNK))
        except h11.ProtocolError:
            raise ProxyError("the machine's proxy takes only HTTP there") from None
        return event
