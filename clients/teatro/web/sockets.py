"""Helpers that the WebSocket routes share."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect


async def send(socket: WebSocket, message: object) -> None:
    await socket.send_text(msgspec.json.encode(message).decode())


async def frames(socket: WebSocket) -> AsyncIterator[str | bytes]:
    while (message := await socket.receive())["type"] == "websocket.receive":
        yield message["bytes"] if message.get("text") is None else message["text"]
    raise WebSocketDisconnect


async def until_closed(socket: WebSocket) -> None:
    async for _ in frames(socket):
        continue


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Run all until one ends, and raise its error if it has one."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
