"""Opens a connection through the user's HTTP proxy, with CONNECT."""

import asyncio
import base64
from collections.abc import Mapping

from teatro_core.runtime.errors import TeatroError
from teatro_core.util.http import httpx, trusted_roots


async def connect_through(
    proxy: str, place: str, variables: Mapping[str, str]
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Connects to `place`, a `host:port`. No error quotes the proxy's address, which may hold a password."""
    try:
        url = httpx.URL(proxy)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise TeatroError("The isolated browser needs an HTTP proxy. Write HTTPS_PROXY as http://host:port.")
    lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if url.username:
        credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {credentials}")
    context = trusted_roots(variables) if url.scheme == "https" else None
    writer, status = None, b""
    try:
        reader, writer = await asyncio.open_connection(url.host, url.port or (443 if context else 80), ssl=context)
        writer.write("\r\n".join([*lines, "", ""]).encode())
        status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
    except (OSError, EOFError, asyncio.LimitOverrunError):
        raise TeatroError("The proxy does not answer. Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.") from None
    finally:
        if writer and not status.startswith(b"2"):
            writer.close()
    if not status.startswith(b"2"):
        raise TeatroError(
            f"The proxy refused the connection to {place}, with status {status.decode(errors='replace')}."
        )
    return reader, writer
