"""Lets the tasks that use one model with one key wait out its rate limit together."""

import threading
import time
from collections import deque
from collections.abc import Callable

from teatro_core.messages.model import AskModel, Credentials

FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 30
GAP_SECONDS = 0.5  # Requests leave this far apart after a wait, until replies come again.
SILENT_SECONDS = 300  # A request gives up if no task has had a reply for this long.
PATIENCE_SECONDS = 1800  # It also gives up after this long, whatever the others get.


class RateLimit:
    """Requests wait here in the order of their arrival. `tasks` are the running ones that have used it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.tasks: set[str] = set()
        self.clock = clock
        self._changed = threading.Condition()
        self._line: deque[threading.Event] = deque()
        self._closed_until = self._next_turn = self._gap = self._last_reply = 0.0
        self._refusals = 0

    def closed_for(self) -> float:
        return max(0, self._closed_until - self.clock())

    def take_turn(self, cancelled: threading.Event) -> None:
        """Returns when the request may leave, or once it is cancelled and `wake` is called."""
        with self._changed:
            self._line.append(cancelled)
            while not cancelled.is_set():
                wait = max(self._closed_until, self._next_turn) - self.clock()
                if self._line[0] is cancelled and wait <= 0:
                    self._next_turn = self.clock() + self._gap
                    break
                self._changed.wait(wait if self._line[0] is cancelled else None)
            self._line.remove(cancelled)
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def note_refusal(self, asked_wait: float | None) -> None:
        """The refusals that come during a wait are of requests that left together, so they count as one."""
        with self._changed:
            now = self.clock()
            if now >= self._closed_until:
                self._closed_until = now + min(MAX_WAIT_SECONDS, FIRST_WAIT_SECONDS * 2 ** min(self._refusals, 8))
                self._refusals += 1
            self._closed_until, self._gap = max(self._closed_until, now + (asked_wait or 0)), GAP_SECONDS

    def note_reply(self) -> None:
        with self._changed:
            self._last_reply, self._refusals, self._next_turn = self.clock(), 0, 0
            self._gap = self._gap / 2 if self._gap > 0.01 else 0
            self._changed.notify_all()

    def is_worth_waiting(self, since: float) -> bool:
        now = self.clock()
        return now - since < PATIENCE_SECONDS and now - max(since, self._last_reply) < SILENT_SECONDS


class RateLimits:
    """Only the actor's thread uses this. A limit is forgotten with its last task."""

    def __init__(self) -> None:
        self._limits: dict[tuple[object, ...], RateLimit] = {}

    def join(self, ask: AskModel) -> RateLimit:
        credentials = ask.credentials or Credentials()
        key = (ask.model.base_url, ask.model.name, credentials.api_key, *credentials.headers.values())
        limit = self._limits.get(key) or self._limits.setdefault(key, RateLimit())
        limit.tasks.add(ask.task)
        return limit

    def keep_only(self, is_running: Callable[[str], bool]) -> None:
        for key, limit in list(self._limits.items()):
            limit.tasks = set(filter(is_running, limit.tasks))
            if not limit.tasks:
                del self._limits[key]
