"""Runs a server as a program. Unlike the SDK's own transport, this limits a line and ends the whole process tree."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

import anyio
import mcp_types as types
import msgspec
import psutil
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage

from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.util.json_lines import PAST_THE_LIMIT, Line, read_lines
from teatro_lib.mcp.server import Server
from teatro_lib.processes import end_processes, signal_group
from teatro_lib.settings.scripts import change_in

GRACE_SECONDS = 0.5
EXIT_SECONDS = 1  # for a server to end by itself once its input has closed
KEPT_ERROR_LINES = 3
# It is named, and not imported, because no actor imports another. -E and -P keep the project's modules out of it.
CONFINE = (sys.executable, "-EPm", "teatro_actors.executor.sandbox.program")
SANDBOX_HINT = 'It ran in the sandbox. If it needs more, give its entry `"sandbox": false`.'
# Its input is a pipe from this process. So if this process is killed, the server's group is ended all the same.
_GUARD = 'read -r _; kill -s TERM -- "-$0"; sleep 1; kill -s KILL -- "-$0"'


class Program:
    """Runs one server in a session of its own."""

    def __init__(self, server: Server, home: Home, umask: int) -> None:
        if change := change_in(server.project, dict(server.scripts)):
            raise TeatroError(f"It was not started: {change}")
        entry, self._is_confined = server.entry, server.confinement is not None
        program = os.path.join(entry.cwd, entry.command) if "/" in entry.command else entry.command
        if self._is_confined and not shutil.which(program, path=entry.env.get("PATH")):  # The sandbox is not to blame.
            raise TeatroError(f"Cannot start it: there is no program {entry.command}.")
        prefix = (*CONFINE, home.path, msgspec.json.encode(server.confinement).decode()) if self._is_confined else ()
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        try:
            self._process = subprocess.Popen(
                [*prefix, entry.command, *entry.args],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=entry.cwd,
                env=entry.env,
                umask=umask,
                start_new_session=True,
            )
        except OSError as error:
            raise TeatroError(f"Cannot start it: {error.filename or entry.command}: {error.strerror}.") from None
        self.pid = self._process.pid
        guard = ["/bin/sh", "-c", _GUARD, str(self.pid)]
        self._guard = subprocess.Popen(guard, stdin=pipe, stdout=nothing, stderr=nothing, start_new_session=True)
        self._errors = b""
        self._has_ended = False
        self._exited = threading.Event()
        self._tree_at_close: list[psutil.Process] = []

    def exit_report(self) -> str:
        """Says how the program ended, with the last whole lines of its stderr."""
        code = self._process.returncode or 0
        ending = f"It was ended by signal {-code}." if code < 0 else f"It exited with code {code}."
        ending += f" {SANDBOX_HINT}" if self._is_confined and code else ""
        lines = [line for line in self._errors.decode(errors="replace").splitlines() if line.strip()]
        return " ".join([ending, *(["It last wrote:"] if lines else []), "\n".join(lines[-KEPT_ERROR_LINES:])]).strip()

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        loop, process = asyncio.get_running_loop(), self._process
        received, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](0)
        output, errors = asyncio.StreamReader(), asyncio.StreamReader()
        pipes: list[asyncio.BaseTransport] = []
        stdin: asyncio.WriteTransport | None = None
        try:
            for reader, pipe in ((output, process.stdout), (errors, process.stderr)):
                transport, _ = await loop.connect_read_pipe(partial(asyncio.StreamReaderProtocol, reader), pipe)
                pipes.append(transport)
            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            pipes.append(stdin)
            threading.Thread(target=self._clean_up_on_exit, daemon=True).start()
            async with anyio.create_task_group() as group:
                group.start_soon(_read, output, received)
                group.start_soon(_write, to_send, stdin)
                group.start_soon(self._keep_errors, errors)
                yield incoming, outgoing
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                if stdin:
                    await self._close_input(stdin)
                await anyio.to_thread.run_sync(end_programs, [self])
            for opened in pipes:
                opened.close()

    async def _close_input(self, stdin: asyncio.WriteTransport) -> None:
        """Closes the input, as the protocol asks. Many servers clean up only then, and not on a signal."""
        self._tree_at_close = await anyio.to_thread.run_sync(self._process_tree)  # orphans could not be traced
        stdin.close()
        await anyio.to_thread.run_sync(self._exited.wait, EXIT_SECONDS)

    def _clean_up_on_exit(self) -> None:
        """Kills what the server leaves behind, since a child would hold the output open and a call would hang."""
        self._process.wait()
        self._exited.set()
        if not (self._has_ended or self._tree_at_close):
            signal_group(self.pid, signal.SIGKILL)

    async def _keep_errors(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(2**16):
            self._errors += data
            if len(self._errors) > 2000:  # only whole lines stay, since the redactor would miss part of a secret
                self._errors = self._errors[-2000:].partition(b"\n")[2]

    def _process_tree(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self._process.returncode is None:
                leader = psutil.Process(self.pid)
                return list({leader, *leader.children(recursive=True), *self._tree_at_close})
        return self._tree_at_close


def end_programs(programs: Sequence[Program]) -> None:
    """Ends the programs, their process groups and all their descendants. It blocks."""
    programs = [program for program in programs if not program._has_ended]
    family = [process for program in programs for process in program._process_tree()]
    for program in programs:
        program._has_ended = True
        signal_group(program.pid, signal.SIGTERM)
    end_processes(family, grace=GRACE_SECONDS)
    for program in programs:
        signal_group(program.pid, signal.SIGKILL)
        program._guard.kill()
        program._guard.communicate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            program._process.wait(GRACE_SECONDS)


async def _write(to_send: MemoryObjectReceiveStream[SessionMessage], stdin: asyncio.WriteTransport) -> None:
    with to_send:
        async for item in to_send:
            if not stdin.is_closing():
                stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _read(output: asyncio.StreamReader, received: MemoryObjectSendStream[SessionMessage]) -> None:
    with received, contextlib.suppress(anyio.BrokenResourceError):
        async for line in read_lines(output.read):
            if message := _error_reply(line, PAST_THE_LIMIT) if line.is_cut else _parsed(line):
                await received.send(SessionMessage(message))


def _parsed(line: Line) -> types.JSONRPCMessage | None:
    """Parses one line. Many servers print a banner or a log among their messages, and that is skipped."""
    try:
        return types.jsonrpc_message_adapter.validate_json(line.data.decode("utf-8-sig", "replace"), by_name=False)
    except ValueError:
        return _error_reply(line, "is not valid JSON-RPC")


def _error_reply(line: Line, why: str) -> types.JSONRPCError | None:
    """Makes an error reply for the request that an unusable line answers, if it answers one."""
    if not line.is_answer or line.id is None:
        return None
    return types.JSONRPCError.model_validate_json(line.error(f"The server's answer {why}"))
