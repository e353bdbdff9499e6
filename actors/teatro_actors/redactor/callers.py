"""Follows the calls that went to programs' own functions. A program can end at any time, and nobody restarts it."""

import time
from collections.abc import Callable

from teatro_core.messages.tools import Output, RawResult, RunCall
from teatro_lib.toolkit.text import text

RETURN_SECONDS = 5  # After a restart of the broker, a program has this long to connect again.
GONE = Output(
    text=text(
        "Outcome unknown: the program that has this tool has ended. The call may have run in whole, in part or not at "
        "all, and the tool is gone."
    ),
    error=True,
)


class Callers:
    """Keeps each call until its result has come. A new redactor gets the open ones again from the kernel."""

    def __init__(self, send: Callable[[str, RunCall], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._send, self._clock = send, clock
        self._open: dict[tuple[str, str], RunCall] = {}  # The keys are a task and a call.
        self._deadlines: dict[str, float] = {}  # By address, these programs are away and owe a result.

    def send_call(self, call: RunCall) -> None:
        self._send(call.address, call)
        self._open[call.task, call.call.id] = call

    def admit(self, sender: str, raw: RawResult) -> RawResult | None:
        """Only the program that was asked may answer, only once, and with nothing but output."""
        call = self._open.get((raw.task, raw.call_id))
        if call is None or call.address != sender:
            return None
        return self._close(call, Output(text=raw.output.text, error=raw.output.error))

    def left(self, address: str) -> None:
        if self._owed_by(address):
            self._deadlines.setdefault(address, self._clock() + RETURN_SECONDS)

    def returned(self, address: str) -> None:
        """A call or its result may have been lost meanwhile."""
        self._deadlines.pop(address, None)
        for call in self._owed_by(address):
            self._send(address, call)

    def end_task(self, task: str) -> None:
        self._open = {key: call for key, call in self._open.items() if call.task != task}

    def overdue(self) -> list[RawResult]:
        """Gives up on the programs that have not come back, and returns a result for each of their calls."""
        gone = [address for address, when in self._deadlines.items() if when <= self._clock()]
        for address in gone:
            del self._deadlines[address]
        return [self._close(call, GONE) for address in gone for call in self._owed_by(address)]

    def seconds_left(self) -> float | None:
        return min(self._deadlines.values()) - self._clock() if self._deadlines else None

    def _owed_by(self, address: str) -> list[RunCall]:
        return [call for call in self._open.values() if call.address == address]

    def _close(self, call: RunCall, output: Output) -> RawResult:
        del self._open[call.task, call.call.id]
        return RawResult(session=call.session, task=call.task, call_id=call.call.id, output=output)
