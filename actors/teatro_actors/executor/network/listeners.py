"""Keeps a changing set of TCP listeners, and joins the connections that they accept to others."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable

from teatro_actors.executor.network.linux import Endpoint

MAX_LISTENERS = 256
CHUNK = 2**18

Accept = Callable[[socket.socket, Endpoint], None]
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Listeners:
    def __init__(self, new_socket: Callable[[int], socket.socket], accept: Accept) -> None:
        self._new_socket, self._accept = new_socket, accept
        self._loop = asyncio.get_running_loop()
        self._open: dict[Endpoint, socket.socket] = {}

    @property
    def endpoints(self) -> set[Endpoint]:
        return set(self._open)

    def add(self, endpoint: Endpoint) -> bool:
        """Returns whether it listens there now. Another socket may have the port."""
        if endpoint in self._open or len(self._open) >= MAX_LISTENERS:
            return endpoint in self._open
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(self._new_socket(family_of(endpoint[0])))
            listener.setblocking(False)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(endpoint)
            listener.listen(socket.SOMAXCONN)
            self._loop.add_reader(listener.fileno(), self._take, listener, endpoint)
            self._open[endpoint] = listener
            on_failure.pop_all()
        return endpoint in self._open

    def keep(self, wanted: set[Endpoint]) -> None:
        """Listens on these, as far as it can, and on no others."""
        for endpoint in self._open.keys() - wanted:
            with self._open.pop(endpoint) as listener:
                self._loop.remove_reader(listener.fileno())
        for endpoint in sorted(wanted - self._open.keys()):
            self.add(endpoint)

    def _take(self, listener: socket.socket, endpoint: Endpoint) -> None:
        with contextlib.suppress(OSError):
            self._accept(listener.accept()[0], endpoint)


def reset(stream: Stream) -> None:
    """Ends a connection so that its other side sees a failure, and not an empty answer."""
    if not stream[1].is_closing():
        stream[1].get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        stream[1].transport.abort()


async def join(one: Stream, other: Stream) -> None:
    """Passes data both ways until both sides have finished, or one fails."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(pass_on(one[0], other[1]))
            group.create_task(pass_on(other[0], one[1]))
    except* (OSError, RuntimeError):  # uvloop raises the second for a transport that has closed.
        reset(one)
        reset(other)


async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(CHUNK):
        writer.write(data)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
