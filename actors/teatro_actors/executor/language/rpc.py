"""JSON-RPC with length headers, over a server's standard input and output."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import msgspec

from teatro_actors.executor.tool import ToolError

MAX_MESSAGE_SIZE = 64_000_000
REQUEST_SECONDS = 120
ASK_AGAIN = (-32801, -32802)  # ContentModified and ServerCancelled, which a server sends while it loads a project
PAUSE_SECONDS = 0.25


class ServerError(ToolError):
    """The server refused a request, did not answer, or has ended."""


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str = ""
    params: Any = None
    result: Any = None
    error: _Failure | None = None


class Connection:
    """`serve` gets the server's own requests and notifications, and returns the answer."""

    def __init__(
        self, name: str, reader: asyncio.StreamReader, write: Callable[[bytes], None], serve: Callable[[str, Any], Any]
    ) -> None:
        self._name, self._write, self._serve = name, write, serve
        self._numbers = itertools.count(1)
        self._waiting: dict[int | str | None, asyncio.Future[_Message]] = {}
        self.reading = asyncio.create_task(self._read(reader))

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: object) -> Any:
        clock = asyncio.get_running_loop().time
        deadline = clock() + REQUEST_SECONDS
        while failure := (answer := await self._ask(method, params)).error:
            if failure.code not in ASK_AGAIN or clock() > deadline:
                raise ServerError(f"{self._name} refused: " + failure.message.strip().partition("\n")[0])
            await asyncio.sleep(PAUSE_SECONDS)
        return answer.result

    async def _ask(self, method: str, params: object) -> _Message:
        number = next(self._numbers)
        answer: asyncio.Future[_Message] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        try:
            self._send({"id": number, "method": method, "params": params})
            awaited: list[asyncio.Future[Any]] = [answer, self.reading]
            await asyncio.wait(awaited, timeout=REQUEST_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[number]
            if not answer.done():
                self.notify("$/cancelRequest", {"id": number})
        if not answer.done():
            how = "ended" if self.reading.done() else f"gave no answer in {REQUEST_SECONDS} s"
            raise ServerError(f"{self._name} {how}.")
        return answer.result()

    def _send(self, message: dict[str, object]) -> None:
        if not self.reading.done():
            body = msgspec.json.encode({"jsonrpc": "2.0", **message})
            self._write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        """Ends when the server does, or when it breaks the protocol."""
        try:
            while True:
                header = (await reader.readuntil(b"\r\n\r\n")).lower()
                size = int(header.partition(b"content-length:")[2].partition(b"\r")[0])
                if size > MAX_MESSAGE_SIZE:
                    return
                message = msgspec.json.decode(await reader.readexactly(size), type=_Message)
                if message.method:
                    result = self._serve(message.method, message.params)
                    if message.id is not None:
                        self._send({"id": message.id, "result": result})
                elif (answer := self._waiting.get(message.id)) and not answer.done():
                    answer.set_result(message)
        except (EOFError, OSError, ValueError, LookupError, TypeError, asyncio.LimitOverrunError, msgspec.DecodeError):
            return
