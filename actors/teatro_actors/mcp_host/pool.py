"""Keeps each connection while a task or a session uses it, and for a short while after."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from teatro_actors.mcp_host.connection import Connection
from teatro_actors.mcp_host.stdio import end_programs
from teatro_lib.mcp.server import Server


class Pool:
    def __init__(self, linger_seconds: float) -> None:
        self._linger_seconds = linger_seconds
        self._connections: dict[bytes, Connection] = {}
        self._unused: dict[bytes, asyncio.TimerHandle] = {}
        self._stopping: set[Connection] = set()
        self._of_task: dict[str, dict[str, Connection]] = {}

    def of(self, task: str) -> dict[str, Connection]:
        """Returns a task's connections by server name."""
        return self._of_task.get(task, {})

    def hold(self, task: str, servers: Iterable[Server], connect: Callable[[Server], Connection]) -> None:
        earlier, held = self.of(task), {}
        for server in servers:
            key = msgspec.msgpack.encode(server, order="sorted")
            if key not in self._connections:
                self._stop_outdated(server)
                self._connections[key] = connect(server)
            held[server.name] = self._connections[key]
        self._of_task[task] = held
        for connection in set(earlier.values()).difference(held.values()):
            connection.tasks.discard(task)
        for connection in set(held.values()).difference(earlier.values()):
            connection.wake()
            connection.tasks.add(task)
        self._sweep()

    def release_task(self, task: str, session: str) -> None:
        """Passes a task's connections to its session, since a server may keep state between turns."""
        for connection in self._of_task.pop(task, {}).values():
            connection.tasks.discard(task)
            connection.sessions.update([session] if session else [])
        self._sweep()

    def release_session(self, session: str) -> None:
        for connection in self._connections.values():
            connection.sessions.discard(session)
        self._sweep()

    def close(self) -> None:
        end_programs([each.program for each in (*self._connections.values(), *self._stopping) if each.program])

    def _stop_outdated(self, server: Server) -> None:
        """Stops an idle server whose entry has changed, since two of it might compete for a port or a mailbox."""
        for key, other in list(self._connections.items()):
            if (other.server.project, other.server.name) == (server.project, server.name) and not other.tasks:
                self._stop(key)

    def _sweep(self) -> None:
        for key, connection in self._connections.items():
            if connection.tasks or connection.sessions:
                if timer := self._unused.pop(key, None):
                    timer.cancel()
            elif key not in self._unused:
                self._unused[key] = asyncio.get_running_loop().call_later(self._linger_seconds, self._stop, key)

    def _stop(self, key: bytes) -> None:
        if timer := self._unused.pop(key, None):
            timer.cancel()
        connection = self._connections.pop(key)
        self._stopping.add(connection)
        connection.run_task.add_done_callback(lambda _: self._stopping.discard(connection))
        connection.stop()
