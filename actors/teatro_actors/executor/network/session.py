"""Joins the namespaces of one session's sandboxes to the machine: its ports, its hosts and its user."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from teatro_actors.executor.network import linux
from teatro_actors.executor.network.approvals import Approvals
from teatro_actors.executor.network.linux import Endpoint
from teatro_actors.executor.network.listeners import Listeners, Stream, family_of, join, reset
from teatro_actors.executor.network.names import Names, resolver_stand_ins
from teatro_actors.executor.network.namespace import Namespace, first_program
from teatro_actors.executor.process.shell import Shell
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hosts import HostQuestion
from teatro_core.messages.tools import Output

if TYPE_CHECKING:
    from teatro_actors.executor.network.outbound import Outbound

REFRESH_SECONDS = 0.2
MAX_CONNECTIONS = 512
MAX_NOTES = 10


class SessionNetwork:
    """A local port is the same inside and outside: the machine's are mirrored in, and the session's servers out.

    Nothing announces a new listener, so both sides are looked at before each call, and on a timer.
    """

    def __init__(self, send: Callable[[HostQuestion], None], shells: Callable[[], list[Shell]]) -> None:
        self.approvals = Approvals(send, lambda: [shell for shell in shells() if shell.status is None])
        self._loop = asyncio.get_running_loop()
        self._names = Names()
        self._namespaces: list[Namespace] = []
        self._servers: dict[Endpoint, Namespace] = {}
        self._published = Listeners(socket.socket, self._on_visitor)
        self._listening: socket.socket | None = None
        self._work: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._notes: dict[str, None] = {}
        self._origin: tuple[dict[str, str], Sequence[str]] = ({}, ())
        self._outbound: Outbound | None = None

    def new_namespace(self, variables: dict[str, str], projects: Sequence[str]) -> Namespace:
        """A new environment always gets a new sandbox, so the latest one's decides on proxies and registries."""
        self._origin, self._outbound = (variables, projects), None
        namespace = Namespace(self._names, self._on_connection, self._note)
        self._namespaces.append(namespace)
        self._begin(namespace.open(lambda: self._bring_in(namespace)))
        return namespace

    def refresh(self) -> None:
        self._namespaces = [namespace for namespace in self._namespaces if not namespace.is_closed]
        ready = [namespace for namespace in self._namespaces if namespace.is_open]
        self._servers = {endpoint: namespace for namespace in ready for endpoint in namespace.servers()}
        self._published.keep(set(self._servers))
        for namespace in ready:
            try:
                self._bring_in(namespace)
            except OSError:
                namespace.close()
                namespace.end_sandbox()  # A socket might be left uncovered there.
        if self._timer:
            self._timer.cancel()
        if self._namespaces:
            self._timer = self._loop.call_later(REFRESH_SECONDS, self.refresh)

    def own_addresses(self, port: int) -> list[str]:
        """Returns the addresses on which this machine's `port` leads to one of the session's servers."""
        self.refresh()
        return sorted(address for address, own in self._published.endpoints if own == port)

    def seconds_asked(self) -> float:
        return self.approvals.seconds_asked()

    async def settled(self) -> None:
        await self.approvals.settled()

    async def attend(self, call_id: str, workspace: Workspace, call: Awaitable[Output]) -> Output:
        """Lets connections ask through a call while it runs. Its result waits for the answer."""
        self.approvals.call_began(workspace.task, call_id, workspace.options.saved_approvals)
        try:
            self.refresh()
            output = await call
            await self.approvals.settled()
        finally:
            self.approvals.call_ended(call_id)
        self._note_covered_sockets(workspace.failed_output[-(2**16) :])
        return output

    def take_notes(self) -> list[str]:
        """Returns what the model has yet to hear, such as a refused connection."""
        notes, self._notes = list(self._notes), {}
        return notes

    def _note_covered_sockets(self, printed: bytes) -> None:
        for path in {path for namespace in self._namespaces for path in namespace.covered} if printed else ():
            if path.removeprefix(b"/var") in printed:
                name = path.decode(errors="replace")
                self._note(f"The sandbox keeps commands from the socket {name}. Use its server's TCP port instead.")

    def close(self) -> None:
        for namespace in self._namespaces:
            namespace.close()
        self.refresh()
        for work in self._work:
            work.cancel()
        if self._listening:
            self._listening.close()

    def _bring_in(self, namespace: Namespace) -> None:
        self._listening = self._listening or socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, linux.NETLINK_SOCK_DIAG)
        own_ports = {port for (_, port), where in self._servers.items() if where is namespace}
        namespace.mirrors.keep({each for each in linux.local_listeners(self._listening) if each[1] not in own_ports})
        namespace.cover(linux.socket_files())
        namespace.close_idle_listeners()

    def _note(self, note: str) -> None:
        if len(self._notes) < MAX_NOTES:
            self._notes[note] = None

    def _begin(self, coroutine: Coroutine[Any, Any, None]) -> None:
        work = self._loop.create_task(coroutine)
        self._work.add(work)
        work.add_done_callback(self._work.discard)

    def _serve(self, connection: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> None:
        async def serve() -> None:
            stream = await asyncio.open_connection(sock=connection)
            with contextlib.closing(stream[1]):
                try:
                    await handle(stream)
                except (OSError, RuntimeError):  # uvloop raises the second for a transport that has closed.
                    reset(stream)

        if len(self._work) < MAX_CONNECTIONS:
            self._begin(serve())
        else:
            self._note(f"The sandbox dropped a connection, since {MAX_CONNECTIONS} were open, which is the limit.")
            connection.close()

    def _on_connection(self, connection: socket.socket, endpoint: Endpoint) -> None:
        from teatro_actors.executor.network.outbound import Outbound

        outbound = self._outbound = self._outbound or Outbound(
            *self._origin, self.approvals, lambda each: each in self._published.endpoints, self._note
        )
        self._serve(connection, lambda command: outbound.serve(command, self._names.host_at(endpoint[0]), endpoint[1]))

    def _on_visitor(self, connection: socket.socket, endpoint: Endpoint) -> None:
        namespace = self._servers[endpoint]

        async def lead_in(visitor: Stream) -> None:
            with contextlib.ExitStack() as on_failure:
                inside = on_failure.enter_context(namespace.new_socket(family_of(endpoint[0])))
                await self._loop.sock_connect(inside, endpoint)
                on_failure.pop_all()
            server = await asyncio.open_connection(sock=inside)
            with contextlib.closing(server[1]):
                await join(visitor, server)

        self._serve(connection, lead_in)


def connect_sandbox(
    workspace: Workspace, environment: dict[bytes, bytes], folder: str
) -> tuple[Namespace, dict[str, str]]:
    """Changes the environment of a sandbox that is about to start, and returns its namespace and its stand-ins."""
    assert isinstance(workspace.network, SessionNetwork)
    stand_ins = resolver_stand_ins(folder + "/resolver")
    for name in [name for name in environment if name.lower() in (b"http_proxy", b"https_proxy", b"all_proxy")]:
        del environment[name]  # The executor goes through the proxy, so no command needs its password.
    namespace = workspace.network.new_namespace(workspace.variables, workspace.options.roots)
    namespace.first_program = first_program(hidden=os.path.realpath(workspace.home.path))
    return namespace, stand_ins
