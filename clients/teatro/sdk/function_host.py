"""Runs the functions of `tools=` in the caller's process, each call exactly once.

It is a tool host with a link and a thread of its own, so it answers whatever the caller is doing meanwhile.
"""

import asyncio
import contextlib
import contextvars
import socket
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from teatro_core.messages.broker import Ready
from teatro_core.messages.hosts import CallerReady
from teatro_core.messages.tasks import EndTask, TaskOptions
from teatro_core.messages.tools import Output, RawResult, RunCall
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from teatro_core.transport.link import Link, decoders
from teatro_lib.toolkit.functions import FunctionTool
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments
from teatro_lib.toolkit.text import text

_ACCEPTS = decoders({"redactor": RunCall | EndTask})
_CANCELLED = Output(text=text("Outcome unknown: the program that has this tool cancelled the call."), error=True)


class Offer(NamedTuple):
    """A task's functions. They see the context `variables` that the caller had when it started the task."""

    tools: Mapping[str, FunctionTool]
    options: TaskOptions
    environment: Mapping[bytes, bytes]
    variables: contextvars.Context


class FunctionHost:
    """`offers` are by task. Coroutines run on `loop` or, without one, on a loop that this host runs."""

    def __init__(self, home: Home, fingerprint: str, loop: asyncio.AbstractEventLoop | None) -> None:
        self.offers: dict[str, Offer] = {}
        self._link = Link(home.broker_socket, "client", startup.read_token(home), fingerprint, _ACCEPTS)
        self.address = self._link.name
        self._calls: dict[tuple[str, int, str], Future[Output]] = {}  # The keys are a task, a turn and a call.
        self._finished: deque[tuple[RunCall, Future[Output]]] = deque()
        self._wakeups, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._is_closing, self._owns_loop = False, loop is None
        self._loop = loop or asyncio.new_event_loop()
        if self._owns_loop:
            threading.Thread(target=self._run_loop, daemon=True).start()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Cancels the coroutines. A plain function cannot be stopped, and its result is dropped."""
        self._is_closing = True
        self._wake()
        self._thread.join()
        for call in self._calls.values():
            call.cancel()
        if self._owns_loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._link.close()
        self._wakeups.close()
        self._waker.close()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # On leaving, it lets cancelled coroutines clean up.
            self._loop.run_forever()

    def _serve(self) -> None:
        while not self._is_closing:
            has_message, readable = self._link.wait(None, [self._wakeups.fileno()])
            if readable:
                self._wakeups.recv(4096)
            while self._finished:
                self._answer(*self._finished.popleft())
            if has_message and (received := self._link.receive()):
                self._take(received[1])

    def _take(self, message: object) -> None:
        match message:
            case Ready():
                self._link.send("redactor", CallerReady())
            case RunCall():
                key = (message.task, message.turn, message.call.id)
                if key not in self._calls:
                    self._calls[key] = self._start(message)
                    self._calls[key].add_done_callback(partial(self._finish, message))
                elif self._calls[key].done():
                    self._answer(message, self._calls[key])
            case EndTask(session=session, task=task):
                for key in [key for key in self._calls if key[0] == task]:
                    self._calls.pop(key).cancel()
                if session:  # A task with none was lost before it began, and is submitted again.
                    self.offers.pop(task, None)

    def _start(self, request: RunCall) -> Future[Output]:
        offer = self.offers.get(request.task.partition(".")[0])  # A subagent's id begins with its parent's.
        if offer is None or self._loop.is_closed():
            refused: Future[Output] = Future()
            refused.set_result(Output(text=text("Not run: the program no longer offers this tool."), error=True))
            return refused
        return offer.variables.run(asyncio.run_coroutine_threadsafe, _run(request, offer), self._loop)

    def _finish(self, request: RunCall, call: Future[Output]) -> None:
        self._finished.append((request, call))
        self._wake()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):  # A full socket wakes the thread too, and a closed one has none to wake.
            self._waker.send(b".")

    def _answer(self, request: RunCall, call: Future[Output]) -> None:
        output = _CANCELLED if call.cancelled() or call.exception() else call.result()
        result = RawResult(session=request.session, task=request.task, call_id=request.call.id, output=output)
        self._link.send("redactor", result)


async def _run(request: RunCall, offer: Offer) -> Output:
    tool = offer.tools[request.call.name]
    try:
        arguments = parse_arguments(request.call.arguments, tool.arguments)
    except BadArgumentsError as error:
        return Output(text=text(str(error)), error=True)
    return await tool.call(arguments, offer.options, offer.environment)
