"""Interactive shells."""

import asyncio
import time
from typing import Annotated

from msgspec import Meta
from starlette.websockets import WebSocket

from teatro.web import sockets
from teatro.web.daemon import Daemon
from teatro.web.emulator import Emulator
from teatro.web.following import folder_within
from teatro.web.registry import decode, route
from teatro.web.terminal import Terminal
from teatro_core.messages.base import Message, Record
from teatro_core.runtime.errors import TeatroError, UsageError

PATH = "/v1/pty"
IDLE_SECONDS = 600
CHECK_SECONDS = 0.25
MAX_TERMINALS = 16
MAX_UNREAD = 32 * 2**20
FRAME_SECONDS = 1 / 60

Side = Annotated[int, Meta(ge=2, le=500)]


class Input(Message, frozen=True):
    data: str


class Resize(Message, frozen=True):
    cols: Side
    rows: Side


class Exit(Message, frozen=True):
    code: int


class PtyStatus(Record, frozen=True):
    available: bool
    sessions: int
    ws_path: str = PATH


class Terminals:
    """Holds the open terminals, each with the event that ends it."""

    def __init__(self, _: Daemon) -> None:
        self.open: dict[Terminal, asyncio.Event] = {}
        self.none_open = asyncio.Event()


@route("GET", "/v1/pty/status")
async def pty_status(daemon: Daemon) -> PtyStatus:
    """How many shells are open, and whether another can be."""
    count = len(daemon.service(Terminals).open)
    return PtyStatus(count < MAX_TERMINALS, count)


@route("DELETE", PATH)
async def end_ptys(daemon: Daemon) -> PtyStatus:
    """End every open shell."""
    terminals = daemon.service(Terminals)
    while terminals.open:
        terminals.none_open.clear()
        for ending in terminals.open.values():
            ending.set()
        await terminals.none_open.wait()
    return await pty_status(daemon)


@route("WEBSOCKET", PATH)
async def open_pty(
    daemon: Daemon, socket: WebSocket, cwd: str = ".", cols: Side = 80, rows: Side = 24, screen: bool = False
) -> None:
    """A shell. Its output comes as binary frames, or with `screen` as styled rows."""
    terminals = daemon.service(Terminals)
    if len(terminals.open) >= MAX_TERMINALS:
        raise UsageError(f"{MAX_TERMINALS} terminals are open, which is the limit. Close one.")
    try:
        terminal = Terminal(folder_within(daemon, cwd), daemon.client.operations.environment, cols, rows)
    except OSError as error:
        raise TeatroError(f"Cannot open a terminal: {error.strerror}.") from None
    ending = terminals.open[terminal] = asyncio.Event()
    link = _Painter(socket, terminal, cols, rows) if screen else _Link(socket, terminal)
    try:
        await sockets.first_of(link.show(), link.listen(), link.pass_on(), _until_idle(terminal), ending.wait())
    finally:
        try:
            code = await terminal.close()
        finally:
            del terminals.open[terminal]
            if not terminals.open:
                terminals.none_open.set()
    await sockets.send(socket, Exit(code))


class _Link:
    def __init__(self, socket: WebSocket, terminal: Terminal) -> None:
        self.socket, self.terminal = socket, terminal
        self._unread = bytearray()
        self._typed = asyncio.Event()

    async def show(self) -> None:
        while data := await self.terminal.read():
            await self.socket.send_bytes(data)

    async def listen(self) -> None:
        """It never waits for a program to read its input, or the closing of the socket would go unseen."""
        async for frame in sockets.frames(self.socket):
            message = frame if isinstance(frame, bytes) else decode(frame, Input | Resize)
            if isinstance(message, Resize):
                self.resize(message.cols, message.rows)
            else:
                self._unread += message.data.encode() if isinstance(message, Input) else message
                self._typed.set()
                if len(self._unread) > MAX_UNREAD:
                    raise UsageError(f"Over {MAX_UNREAD >> 20} MiB of input is unread. Send it more slowly.")

    async def pass_on(self) -> None:
        while await self._typed.wait():
            self._typed.clear()
            data, self._unread = bytes(self._unread), bytearray()
            await self.terminal.write(data)

    def resize(self, columns: int, rows: int) -> None:
        self.terminal.resize(columns, rows)


class _Painter(_Link):
    def __init__(self, socket: WebSocket, terminal: Terminal, columns: int, rows: int) -> None:
        super().__init__(socket, terminal)
        self._replies: asyncio.Queue[str] = asyncio.Queue(64)
        self._emulator = Emulator(columns, rows, self._reply)
        self._changed = asyncio.Event()

    async def show(self) -> None:
        await sockets.first_of(self._emulate(), self._paint(), self._send_replies())
        await sockets.send(self.socket, self._emulator.changes())

    def resize(self, columns: int, rows: int) -> None:
        super().resize(columns, rows)
        self._emulator.fit(columns, rows)
        self._changed.set()

    async def _emulate(self) -> None:
        while data := await self.terminal.read():
            self._emulator.feed(data)
            self._changed.set()

    async def _paint(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            await sockets.send(self.socket, self._emulator.changes())
            await asyncio.sleep(FRAME_SECONDS)

    def _reply(self, text: str) -> None:
        if not self._replies.full():
            self._replies.put_nowait(text)

    async def _send_replies(self) -> None:
        while True:
            await self.terminal.write((await self._replies.get()).encode())


async def _until_idle(terminal: Terminal) -> None:
    while time.monotonic() - terminal.used < (CHECK_SECONDS if terminal.has_ended else IDLE_SECONDS):
        await asyncio.sleep(CHECK_SECONDS)
