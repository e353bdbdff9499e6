"""The connection to a remote server."""

import asyncio
import socket

from teatro_actors.mcp_host.remote import HttpTransport, http_client
from teatro_lib.mcp.config import Entry


def test_an_idle_stream_is_probed_so_that_a_dead_link_shows():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
        await reader.read()
        writer.close()

    async def is_probed():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            async with http_client(HttpTransport(Entry(url=url))) as client, client.stream("GET", url) as response:
                link = response.extensions["network_stream"].get_extra_info("socket")
                return link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    assert asyncio.run(is_probed())
