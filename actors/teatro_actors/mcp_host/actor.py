"""The MCP host's actor: it offers each task the tools of its servers, and runs the calls."""

import asyncio
import contextlib
import logging
import os
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from teatro_actors.mcp_host import calls
from teatro_actors.mcp_host.caller import Caller
from teatro_actors.mcp_host.channels import Channels
from teatro_actors.mcp_host.connection import Connection
from teatro_actors.mcp_host.content import Overflow, ReadMore
from teatro_actors.mcp_host.pool import Pool
from teatro_core.messages.base import Role
from teatro_core.messages.broker import Ready
from teatro_core.messages.hosts import HostAnswer, HostNotice, MaskEvent, OfferTools
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Arguments, Output, RunCall
from teatro_core.runtime.errors import UsageError
from teatro_core.transport.actor import Boot
from teatro_core.util.files import write_text
from teatro_lib.mcp import control_tools
from teatro_lib.mcp.server import Server, instructions_file, instructions_note, servers_of
from teatro_lib.toolkit.host import ToHost, ToolHost
from teatro_lib.toolkit.spec import describe, parse_arguments
from teatro_lib.toolkit.text import ToolError

READ_MORE = describe(control_tools.READ_MORE_TOOL, ReadMore, "read")
REQUESTS = {name: kind for kind, name in control_tools.TOOL_NAMES.items()}
HIDDEN = tuple(replace(describe(name, kind, "read"), hidden=True) for name, kind in REQUESTS.items())


class McpHost(ToolHost):
    role = "mcp"
    accepts: ClassVar[Mapping[Role, Any]] = {"redactor": ToHost | HostAnswer | MaskEvent}

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        logging.disable()  # the SDK logs what servers send, and the shared log passes no redactor
        warnings.simplefilter("ignore")
        self._pool = Pool(linger_seconds=boot.idle_seconds / 2)
        self._channels = Channels(self.home, lambda event: self.send("redactor", event))
        self._overflow = Overflow()
        self._callers: set[Caller] = set()
        self._offers: dict[str, OfferTools] = {}
        self._reported_failures: dict[str, set[str]] = {}  # by task, the servers of whose failure its user has heard
        self._cached: dict[str, str] = {}

    def close(self, deliberate: bool) -> None:
        super().close(deliberate)
        self._pool.close()

    def handle(self, sender: str, message: Any) -> None:
        if isinstance(message, HostAnswer):
            for caller in self._callers:
                caller.receive_answer(message)
        elif isinstance(message, MaskEvent):
            self._channels.store(message)
        elif isinstance(message, Ready):
            self._channels.resend()
        super().handle(sender, message)

    def task_began(self, context: TaskContext) -> None:
        def connect(server: Server) -> Connection:
            return Connection(server, self.home, context.options.umask, self._changed, self._channels.intercept)

        self._pool.hold(context.task, servers_of(context.settings), connect)
        self._offers.pop(context.task, None)
        self._offer(context)
        for caller in self._callers:
            if caller.task == context.task and caller.question:
                self.send("redactor", caller.question)

    def task_ended(self, end: EndTask) -> None:
        self.cancel_work(end.task)
        self._pool.release_task(end.task, end.session)
        self._offers.pop(end.task, None)
        self._reported_failures.pop(end.task, None)

    def session_closed(self, session: str) -> None:
        self._pool.release_session(session)

    async def perform(self, request: RunCall, context: TaskContext) -> Output:
        name, arguments = request.call.name, request.call.arguments
        if name == READ_MORE.definition.name:
            return Output(text=self._overflow.page(parse_arguments(arguments, ReadMore), context.options))
        caller = Caller(request, lambda message: self.send("redactor", message))
        self._callers.add(caller)
        try:
            async with caller.limit:
                if name in REQUESTS:
                    return Output(
                        text=control_tools.pack(await self._answer(parse_arguments(arguments, REQUESTS[name]), caller))
                    )
                return await self._call(request, context, caller)
        except TimeoutError:
            raise ToolError(
                f"Outcome unknown: the server was silent for {caller.seconds:g} seconds, its timeoutSeconds, so the "
                "call was cancelled. Check what happened before you repeat it."
            ) from None
        finally:
            caller.end()
            self._callers.discard(caller)

    async def _call(self, request: RunCall, context: TaskContext, caller: Caller) -> Output:
        connection = self._connection(request.task, request.call.name.partition("__")[0])
        offered = connection.tools.get(request.call.name)
        self.refuse_rerun(request, offered.spec.effect if offered else "execute")
        if offered is None:
            raise ToolError(f"The MCP server {connection.server.name} no longer has this tool.")
        words, images, is_error = await calls.run(connection, offered, request.call.arguments, caller)
        return Output(
            text=self._overflow.first_page(connection.without_token(words), context.options),
            error=is_error,
            images=images,
        )

    async def _answer(self, request: Arguments, caller: Caller) -> object:
        connections = self._pool.of(caller.task)
        match request:
            case control_tools.SignIn():
                await self._connection(caller.task, request.server).sign_in(caller.notify)
            case control_tools.SignOut():
                return await self._connection(caller.task, request.server).sign_out()
            case control_tools.GetPrompt():
                return await calls.get_prompt(self._connection(caller.task, request.server), request, caller)
            case control_tools.NextEvents():
                return await self._channels.next_events(request, connections)
            case control_tools.TakeEvent():
                self._channels.take(request, connections)
            case control_tools.RelayApproval():
                return await self._channels.approval(request, connections, caller)
            case control_tools.RelayQuestion():
                return await self._channels.answer(request, connections, caller)
            case control_tools.Status():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(request.seconds):
                        for name in request.servers or connections:
                            await self._connection(caller.task, name).settled.wait()
                return [_status(connection) for connection in connections.values()]
        return None

    def _connection(self, task: str, server: str) -> Connection:
        if server not in self._pool.of(task):
            raise ToolError(f"This task has no MCP server named {server}.")
        return self._pool.of(task)[server]

    def _changed(self, connection: Connection) -> None:
        for task in connection.tasks & self.contexts.keys():
            self._offer(self.contexts[task])
        self._channels.wake_waiters()
        if connection.state == "ready":
            server = connection.server
            prompts = msgspec.json.encode(connection.prompts).decode()
            self._cache(control_tools.prompts_file(self.home, server.project, server.name), prompts)
            self._cache(instructions_file(self.home, server), connection.instructions)

    def _cache(self, path: str, text: str) -> None:
        if self._cached.get(path) != text or not os.path.exists(path):
            self._cached[path] = text
            with contextlib.suppress(UsageError):  # A full disk costs only what is offered before a server is ready.
                write_text(path, text, private=True)

    def _offer(self, context: TaskContext) -> None:
        connections, direct = self._pool.of(context.task).values(), context.options.direct
        tools, notes = list(HIDDEN if direct else [READ_MORE]), []
        reports_failures = not direct or REQUESTS.get(direct) is control_tools.NextEvents
        for connection in connections:
            name, told = connection.server.name, self._reported_failures.setdefault(context.task, set())
            tools += [] if direct in REQUESTS else [offered.spec for offered in connection.tools.values()]
            instructions = instructions_note(connection.server, connection.instructions)
            if connection.instructions and not any(instructions in use.note for use in context.options.hosts):
                notes.append(instructions)
            if connection.state == "starting" and connection.settled.is_set():
                notes.append(f"The MCP server {name} is still starting. Its tools come when it is ready.")
            if connection.problem and not connection.tools:
                notes.append(f"The MCP server {name} is not available. `teatro mcp status` tells the user why.")
            if connection.problem and name not in told and reports_failures:
                told.add(name)
                notice = HostNotice(task=context.task, text=f"The MCP server {name} is down. {connection.problem}")
                self.send("redactor", notice)
        settled = all(connection.settled.is_set() for connection in connections)
        note = "" if direct else "\n\n".join(notes)
        offer = OfferTools(task=context.task, host=self.host, tools=tuple(tools), settled=settled, note=note)
        if self._offers.get(context.task) != offer:
            self._offers[context.task] = offer
            self.send("redactor", offer)


def _status(connection: Connection) -> control_tools.ServerStatus:
    return control_tools.ServerStatus(
        connection.server.name,
        connection.state,
        problem=connection.problem,
        protocol=connection.protocol,
        tools=tuple(connection.tools),
        prompts=connection.prompts,
        channel=bool(connection.namespace),
        pid=connection.program.pid if connection.program and not connection.problem else None,
    )
