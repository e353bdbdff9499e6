"""The isolated browser's only way out: a SOCKS5 proxy that checks the address of every connection.

Redirects, subresources, workers and WebSockets all pass here, and the browser looks up no name itself.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping
from ipaddress import ip_address

from teatro_actors.browser.upstream import connect_through
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.addresses import AddressError, Guard, parse_url
from teatro_core.util.http import proxy_for

_GREETING, _GRANTED, _REFUSED = b"\5\0", b"\5\0\0\1" + bytes(6), b"\5\2\0\1" + bytes(6)
_CONNECT, _NAME = 1, 3
_CHUNK = 2**16
REASONS_KEPT = 100


class Tunnel:
    """Forwards connections, or none if `origins` is None. `reasons` says why recent ones failed, by `host:port`.

    Connections go through the proxy that `variables` name.
    """

    def __init__(self, origins: Iterable[str] | None, variables: Mapping[str, str] = {}) -> None:
        self._variables = variables
        self.reasons: dict[str, str] = {}
        self._guard = None if origins is None else Guard(origins)
        self._clients: set[asyncio.StreamWriter] = set()

    async def open(self) -> str:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def allow(self, origins: Iterable[str], variables: Mapping[str, str]) -> None:
        """Changes the origins and the proxy, and ends the connections that were made under the earlier ones."""
        self._guard, self._variables = Guard(origins), variables
        self._close_clients()

    def close(self) -> None:
        self._server.close()
        self._close_clients()

    def _close_clients(self) -> None:
        for client in self._clients:
            client.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError, ValueError):
                await reader.readexactly((await reader.readexactly(2))[1])
                writer.write(_GREETING)
                _, command, _, kind, length = await reader.readexactly(5)
                if (command, kind) != (_CONNECT, _NAME):  # Chromium sends addresses as names too
                    return
                host, port = (await reader.readexactly(length)).decode(), await reader.readexactly(2)
                far = await self._connect(host, int.from_bytes(port, "big"))
                writer.write(_GRANTED if far else _REFUSED)
                if far:
                    await asyncio.gather(_pump(reader, far[1]), _pump(far[0], writer))
        finally:
            self._clients.discard(writer)
            writer.close()

    async def _connect(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        if self._guard is None:
            return None
        place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.reasons.pop(place, None)
        try:
            # The scheme is not known here, so every port but 80 counts as https.
            proxy = proxy_for(parse_url(f"{'http' if port == 80 else 'https'}://{place}"), self._variables)
            addresses = await _checked(self._guard, place, proxied=proxy is not None)
            if proxy:
                return await connect_through(proxy, place, self._variables)
            reason = ""
        except TeatroError as error:
            addresses, reason = [], str(error)
        for address in sorted(addresses, key=lambda each: ip_address(each).version):
            try:
                return await asyncio.open_connection(address, port)
            except OSError:
                reason = f"Nothing answers at {place}."
        self.reasons[place] = reason
        if len(self.reasons) > REASONS_KEPT:
            del self.reasons[next(iter(self.reasons))]
        return None


async def _checked(guard: Guard, place: str, proxied: bool) -> list[str]:
    """Returns the addresses that the guard allows. The scheme is unknown here, so either may allow the port."""
    first, second = ("https", "http") if place.endswith(":443") else ("http", "https")
    try:
        return await guard.check(parse_url(f"{first}://{place}"), proxied=proxied)
    except AddressError as error:
        with contextlib.suppress(AddressError):
            return await guard.check(parse_url(f"{second}://{place}"), proxied=proxied)
        raise error


async def _pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while (data := await source.read(_CHUNK)) and not sink.is_closing():
            sink.write(data)
            await sink.drain()
