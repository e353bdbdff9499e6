"""An ordered exchange with no gap and no repeat, over a link that loses messages when it reconnects. No I/O."""

import itertools
from collections import deque

from teatro_core.messages.relay import Item, Progress, Segment

PIECE = 32 * 1024
BEAT_SECONDS = 1
WINDOW = 64  # segments on their way, which keeps far below the broker's queue for one peer
MAX_BACKLOG_SIZE = 8 * 2**20
_OVERHEAD = 256


class Channel:
    def __init__(self) -> None:
        self.received = 0
        self.acknowledged = 0
        self._kept: deque[Item] = deque()
        self._backlog = 0
        self._sent = 0
        self._report = self._again = False

    @property
    def queued(self) -> int:
        """Counts the items that were ever put in."""
        return self.acknowledged + len(self._kept)

    @property
    def is_full(self) -> bool:
        return self._backlog >= MAX_BACKLOG_SIZE

    def put(self, item: Item) -> None:
        self._kept.append(item)
        self._backlog += _weight(item)

    def beat(self) -> None:
        """Tell the other side how far this one has come, from which it learns of a loss."""
        self._report = True

    def take(self, message: Segment | Progress) -> Item | None:
        """Returns the item if it is the next one."""
        if isinstance(message, Segment):
            if message.number != self.received:
                return None
            self.received, self._report = self.received + 1, True
            return message.item
        while self.acknowledged < message.received and self._kept:
            self._backlog -= _weight(self._kept.popleft())
            self.acknowledged += 1
        self._sent = self.acknowledged if message.again else max(self._sent, self.acknowledged)
        if message.sent > self.received:  # the link keeps order, so what was sent before this will not come
            self._report = self._again = True
        return None

    def outgoing(self) -> list[Segment | Progress]:
        due = itertools.islice(self._kept, self._sent - self.acknowledged, WINDOW)
        messages: list[Segment | Progress] = [
            Segment(number=number, item=item) for number, item in enumerate(due, self._sent)
        ]
        self._sent += len(messages)
        if self._report:
            messages.append(Progress(received=self.received, sent=self._sent, again=self._again))
        self._report = self._again = False
        return messages


def _weight(item: Item) -> int:
    return _OVERHEAD + len(getattr(item, "data", b""))
