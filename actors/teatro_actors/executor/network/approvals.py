"""Asks the user about a session's connections, one at a time, and remembers the answers."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from teatro_actors.executor.process.shell import Shell
from teatro_core.messages.hosts import HostAnswer, HostQuestion
from teatro_core.messages.sandbox import ConnectionAnswer

REPEAT_SECONDS = 2  # A question or its answer is lost if an actor restarts, and a repeat is harmless.
BY_SIGNAL = range(129, 193)  # A shell reports these exit codes for a program that a signal ended.
BLOCKED = (
    "A command failed after its connection to {} was refused. "
    "To allow it, approve it for this project on a terminal, or run with --yolo."
)


class Approvals:
    """Only a running call can ask. A job's connection waits for the next call, or is refused if no task runs.

    An answer for once, and a refusal, hold while the commands that were running at that time still run.
    """

    def __init__(self, send: Callable[[HostQuestion], None], running: Callable[[], list[Shell]]) -> None:
        self._send, self._running = send, running
        self._task = ""
        self._calls: list[str] = []
        self._granted: set[str] = set()
        self._passing: dict[str, tuple[ConnectionAnswer, list[Shell]]] = {}
        self._refused: dict[Shell, str] = {}  # Each ran while nobody was there to approve this place.
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()
        self._answers: dict[str, ConnectionAnswer | None] = {}
        self._asked_for, self._asking_since = 0.0, 0.0

    def call_began(self, task: str, call_id: str, saved: tuple[str, ...]) -> None:
        if task != self._task:
            self._task, self._granted = task, set(saved)  # The kernel knows what the session was granted.
            self._passing = {scope: entry for scope, entry in self._passing.items() if entry[0] == "once"}
            self._refused.clear()
        self._calls.append(call_id)
        self._changed.set()

    def call_ended(self, call_id: str) -> None:
        self._calls.remove(call_id)
        self._changed.set()

    def task_ended(self, task: str) -> None:
        if task == self._task:
            self._task = ""
            self._changed.set()

    def receive(self, answer: HostAnswer) -> None:
        if answer.question in self._answers:
            self._answers[answer.question] = answer.connection or "unattended"
            self._changed.set()

    def seconds_asked(self) -> float:
        """Returns how long questions have been open so far."""
        return self._asked_for + (time.monotonic() - self._asking_since if self._asking_since else 0)

    async def settled(self) -> None:
        """Waits for the questions that are open or in line. Only a call may wait for this."""
        async with self._turn:
            pass

    def take_blocked(self, call_failed: bool) -> str:
        """Says which refusals were followed by a command's failure. A job that was told to stop has not failed."""
        places = []
        for shell in [shell for shell in self._refused if shell.status is not None]:
            place = self._refused.pop(shell)
            if shell.status and (call_failed or (shell.status > 0 and shell.status not in BY_SIGNAL)):
                places.append(place)
        return BLOCKED.format(" and ".join(dict.fromkeys(places))) if places else ""

    async def decide(self, scope: str, place: str, reason: str) -> ConnectionAnswer:
        suspects = self._running()  # Nothing tells which of them connects.
        answer = await self._decide(scope, reason)
        if answer == "unattended":
            self._refused.update(dict.fromkeys(suspects, place))
        return answer

    async def _decide(self, scope: str, reason: str) -> ConnectionAnswer:
        if known := self._known(scope):
            return known
        async with self._turn:
            if known := self._known(scope):
                return known
            answer = await self._ask(scope, reason)
            if answer == "granted":
                self._granted.add(scope)
            else:
                self._passing[scope] = (answer, self._running())
            return answer

    def _known(self, scope: str) -> ConnectionAnswer | None:
        if scope in self._granted:
            return "granted"
        answer, shells = self._passing.get(scope, (None, []))
        return answer if any(shell.status is None for shell in shells) else None

    async def _ask(self, scope: str, reason: str) -> ConnectionAnswer:
        question = os.urandom(6).hex()
        self._answers[question], self._asking_since = None, time.monotonic()
        try:
            while self._task and not self._answers[question]:
                self._changed.clear()
                if self._calls:
                    call_id = self._calls[0]
                    self._send(
                        HostQuestion(task=self._task, call_id=call_id, question=question, text=reason, scope=scope)
                    )
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), REPEAT_SECONDS)
            return self._answers[question] or "unattended"
        finally:
            del self._answers[question]
            self._asked_for, self._asking_since = self.seconds_asked(), 0.0
