"""Follows each typed line until it has reached the model, so that the page knows whether to keep it.

The page holds the text and the images. A line that no tab holds, and that was not delivered, returns to the editor.
That one rule covers a lost frame, a refusal, a stopped task and a daemon that was killed.
"""

from collections import deque

from teatro.conversation.conversation import Conversation
from teatro.plain_text import one_line
from teatro.web.console import protocol as p
from teatro.web.console.store import MAX_KEPT, ConsoleStore
from teatro.web.daemon import Daemon
from teatro_core.messages import events as e
from teatro_core.messages import requests as r

ROW_LENGTH = 200


class Deliveries:
    def __init__(self, daemon: Daemon) -> None:
        self._store = daemon.service(ConsoleStore)
        self._held: dict[str, Conversation] = {}
        self._returned: deque[str] = deque(maxlen=MAX_KEPT)
        self._removed: set[str] = set()

    def hold(self, line: str, conversation: Conversation) -> bool:
        """Refuses a line that comes a second time, or so late that it is back in the editor."""
        if line in self._held or line in self._returned or self._store.is_delivered(line):
            return False
        self._held[line] = conversation
        return True

    def mark(self, line: str, is_delivered: bool) -> None:
        """Records what the line's outcome would be if it were released now."""
        if line in self._held:
            self._store.set_delivered(line, is_delivered or line in self._removed)

    def release(self, line: str) -> None:
        if self._held.pop(line, None):
            self._removed.discard(line)
            self._store.announce()

    def release_all(self, conversation: Conversation) -> None:
        for line in [line for line, holder in self._held.items() if holder is conversation]:
            self.release(line)

    def release_steers(self, conversation: Conversation) -> None:
        """A conversation that has left its session will not hear what becomes of them."""
        for line, holder in list(self._held.items()):
            if holder is conversation and self._store.is_delivered(line):
                self.release(line)

    def receipt(self, line: str) -> p.Receipt | None:
        if line in self._held:
            return None
        is_returned = not self._store.is_delivered(line)
        if is_returned:
            self._returned.append(line)
        return p.Receipt(id=line, is_returned=is_returned)

    def follow(self, event: e.Event, conversation: Conversation) -> None:
        """A steer is delivered once it is journaled, but can be taken back until the model reads it."""
        steers = [each.id for each in conversation.state.steers]
        if isinstance(event, e.InputQueued) and self._held.get(event.id) is conversation:
            self.mark(event.id, is_delivered=True)
        elif isinstance(event, e.UserMessage | e.TaskTerminated):
            for line in steers[:1] if isinstance(event, e.UserMessage) else steers:
                if self._held.get(line) is conversation:
                    self.release(line)

    def waiting(self, conversation: Conversation) -> list[p.WaitingMessage]:
        """Lists the session's steers, and then what any tab has queued for it."""
        rows = [
            p.WaitingMessage(id=each.id, kind="steer", text=one_line(each.text, ROW_LENGTH))
            for each in conversation.state.steers
        ]
        for holder in dict.fromkeys([*self._held.values(), conversation]):
            if holder is conversation or (holder.session and holder.session_id == conversation.session_id):
                rows += [
                    p.WaitingMessage(id=each.id, kind="queued", text=one_line(each.line or each.text, ROW_LENGTH))
                    for each in holder.queue
                ]
        return rows

    def withdraw(self, request: p.Withdraw, conversation: Conversation) -> None:
        holder = self._held.get(request.id)
        if holder and request.is_removed:
            self._removed.add(request.id)
        queued = [each for each in holder.queue if each.id == request.id] if holder else []
        if holder and queued:
            for draft in queued:
                holder.queue.remove(draft)
            holder.frontend.settle(request.id, has_started=False)
        elif conversation.session and any(each.id == request.id for each in conversation.state.steers):
            conversation.spawn(conversation.session.tell(r.WithdrawSteer(id=request.id)))
