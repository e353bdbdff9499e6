"""Notices a task that meets the same failure again and again, and learns nothing in between."""

import re
from zlib import crc32

from msgspec import Struct

from teatro_core.messages.events import ToolResult
from teatro_core.messages.model import ToolCall

WARN_AT, PAUSE_AT = 3, 6
MAX_REMEMBERED = 16
MIN_DISTINCT_LENGTH = 40  # A shorter failure, such as a bare exit code, is the same only for the same call.
WARNING = (
    "The same failure has now come {count} times with no progress in between. Stop repeating it: "
    "find the cause, take another approach, or tell the user what blocks you."
)


class Progress(Struct, frozen=True):
    """`failures` holds a signature and a turn for each one since the last new success. `successes` holds signatures."""

    failures: tuple[tuple[int, int], ...] = ()
    successes: tuple[int, ...] = ()

    @property
    def repeats(self) -> int:
        """Counts the turns in which the latest failure has come."""
        return sum(signature == self.failures[-1][0] for signature, _ in self.failures)

    def after(self, call: ToolCall, result: ToolResult, turn: int) -> "Progress":
        if result.error:
            text = re.sub(r"\d+\.\d+|\b(?:out|file)-\w+", "", result.content[-4000:])  # Timings and handles differ.
            failure = (_signature(call.name, text, call.arguments if len(text) < MIN_DISTINCT_LENGTH else ""), turn)
            return (
                self
                if failure in self.failures
                else Progress((*self.failures[-MAX_REMEMBERED:], failure), self.successes)
            )
        signature = _signature(call.name, result.content[-4000:], call.arguments[:4000])
        return self if signature in self.successes else Progress((), (*self.successes[-MAX_REMEMBERED:], signature))


def _signature(*parts: str) -> int:
    return crc32("\0".join(parts).encode())
