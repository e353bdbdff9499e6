"""Notices a task that meets the same failure again and again, and learns nothing in between."""

import re
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from teatro_core.messages.events import ToolResult, ToolStarted
from teatro_core.messages.model import ToolCall
from teatro_lib.policy.shell import parse_line

WARN_AT, PAUSE_AT = 3, 6
MAX_REMEMBERED = 16
MIN_DISTINCT_LENGTH = 40  # A shorter failure, such as a bare exit code, is the same only for the same call.
# After these waits, each further one needs so many seconds to have passed. A quicker poll is a loop after all.
FREE_WAITS, SECONDS_PER_WAIT = 20, 10
MAX_WAITING_SECONDS = 2 * 3600
WARNING = (
    "The same failure has now come {count} times with no progress in between. Stop repeating it: "
    "find the cause, take another approach, or tell the user what blocks you."
)


class Progress(Struct, frozen=True):
    """`failures` holds a signature and a turn for each one since the last new success. `successes` holds signatures.

    `waits` counts the calls that slept since then, and the first of them began at `waiting_since`.
    """

    failures: tuple[tuple[int, int], ...] = ()
    successes: tuple[int, ...] = ()
    waits: int = 0
    waiting_since: float = 0

    @property
    def repeats(self) -> int:
        """Counts the turns in which the latest failure has come."""
        return sum(signature == self.failures[-1][0] for signature, _ in self.failures)

    def at_start(self, started: ToolStarted) -> "Progress":
        """A task that sleeps between tries waits for something outside, so the failures before do not count."""
        if not _sleeps(started):
            return self
        since = self.waiting_since if self.waits else started.ts
        seconds = started.ts - since
        is_polling = self.waits < FREE_WAITS + seconds / SECONDS_PER_WAIT and seconds < MAX_WAITING_SECONDS
        return Progress(() if is_polling else self.failures, self.successes, self.waits + 1, since)

    def after(self, call: ToolCall, result: ToolResult, turn: int) -> "Progress":
        if result.skipped:  # The edit's own failure counts in its place.
            return self
        if result.error:
            text = re.sub(r"\d+\.\d+|\b(?:out|file)-\w+", "", result.content[-4000:])  # Timings and handles differ.
            failure = (_signature(call.name, text, call.arguments if len(text) < MIN_DISTINCT_LENGTH else ""), turn)
            if failure in self.failures:
                return self
            return replace(self, failures=(*self.failures[-MAX_REMEMBERED:], failure))
        signature = _signature(call.name, result.content[-4000:], call.arguments[:4000])
        return self if signature in self.successes else Progress((), (*self.successes[-MAX_REMEMBERED:], signature))


def _sleeps(started: ToolStarted) -> bool:
    if "shell" in started.traits and "sleep" in started.summary.lower():  # Most lines then need no parse.
        return any(each.program.lower() in ("sleep", "start-sleep") for each in parse_line(started.summary).commands)
    return "waits" in started.traits


def _signature(*parts: str) -> int:
    return crc32("\0".join(parts).encode())
