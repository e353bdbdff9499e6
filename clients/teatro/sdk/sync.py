"""Drives operations by blocking. A driver and its sessions belong to one thread."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from teatro.sdk.connection import CHECK_SECONDS, Operation
from teatro.sdk.feed import Feed
from teatro.sdk.method import Blocking, at_once
from teatro.sdk.operations import Follow, Operations, Path
from teatro.sdk.session import SessionMethods
from teatro_core.messages import events as e

T = TypeVar("T")


class Driver(Blocking):
    """The base of `teatro.Client`. It connects on first use."""

    def __init__(
        self,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self.operations = Operations(folder, environment, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A task that no other client follows is cancelled five seconds later, unless it is detached."""
        self.operations.close()

    def complete(self, operation: Operation[T]) -> T:
        """Drive an operation to its end."""
        try:
            while True:
                next(operation)
                self.operations.connection.link.wait(CHECK_SECONDS)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            operation.close()

    def _session(self, feed: Feed, task: str = "") -> "Session":
        return Session(self, feed, task)

    def follower(self, follow: Callable[[Any], Any]) -> Follow:
        """Lets an operation hand a session to `follow`."""
        return lambda feed, task: at_once(follow(Session(self, feed, task)))


class Session(SessionMethods, Blocking):
    """A followed session. Iterating gives its events until the task ends."""

    def __init__(self, driver: Driver, feed: Feed, task: str = "") -> None:
        super().__init__(driver.operations, feed, task)
        self.complete = driver.complete
        self._next: Operation[e.Event | None] | None = None

    def __iter__(self) -> Iterator[e.Event]:
        return self.events()

    def events(self, forever: bool = False) -> Iterator[e.Event]:
        """With `forever`, the session's later tasks follow too."""
        queue = self.feed.queue
        while event := queue.popleft() if queue else self.complete(self._operations.next_event(self.feed, forever)):
            yield event
            if not forever and self.ends(event):
                return

    def poll(self, descriptors: Sequence[int]) -> e.Event | list[int] | None:
        """Returns the next event, or those of `descriptors` that became readable first, or None when no task runs."""
        self._next = self._next or self._operations.next_event(self.feed)
        try:
            while True:
                next(self._next)
                if readable := self._operations.connection.link.wait(CHECK_SECONDS, descriptors)[1]:
                    return readable
        except StopIteration as end:
            self._next = None
            return end.value  # type: ignore[no-any-return]
