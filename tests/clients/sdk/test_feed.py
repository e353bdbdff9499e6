"""Whatever the link drops or repeats, a feed gives each event once and in order."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from teatro.sdk import feed as feed_module
from teatro.sdk.feed import Feed
from teatro_core.messages import events as e
from teatro_core.messages.requests import Page, SessionInfo
from teatro_core.messages.tasks import TaskOptions

PAGE_EVENTS = 3


class Kernel:
    """A session's journal and its reply under way."""

    def __init__(self):
        self.journal, self.reply, self.task, self.question = [], "", None, None

    def act(self, action):
        """The event that it publishes."""
        attempt = str(len(self.journal))
        if self.task is None:
            self.task = self._record(
                e.TaskStarted(task=attempt, options=TaskOptions(project="/", folder="/", models=()))
            )
        elif self.question:
            self._record(e.ToolResult(call_id=self.question.call_id, tool_name="message", content="yes"))
            self.question = None
        elif action == "stream":
            self.reply += (text := f"{len(self.reply)},")
            return e.AssistantContentDelta(attempt=attempt, offset=len(self.reply) - len(text), text=text)
        elif action == "ask":
            self.question = self._record(e.AskUser(call_id=attempt, text="Which?"))
        elif action == "end":
            self._record(e.TaskTerminated(task=self.task.task, status="done"))
            self.task = None
        else:
            self._record(e.AssistantComplete(text=self.reply))
        return self.journal[-1]

    def page(self, after):
        events, more = self.journal[after : after + PAGE_EVENTS], len(self.journal) > after + PAGE_EVENTS
        if self.reply and not more:
            events.append(e.AssistantContentDelta(attempt=str(len(self.journal)), offset=0, text=self.reply))
        info = SessionInfo(
            id=1, name="", title="", status="running" if self.task else "done", active=True, created=0, updated=0
        )
        return Page(request=0, project="/", session="1", info=info, after=after, events=tuple(events), more=more)

    def _record(self, event):
        self.journal.append(replace(event, seq=len(self.journal) + 1))
        self.reply = ""
        return self.journal[-1]


actions = st.sampled_from(["stream", "stream", "stream", "reply", "ask", "end"])
fates = st.sampled_from(["delivered", "delivered", "repeated", "dropped"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(actions, max_size=12), st.integers(0, 12), st.lists(st.tuples(actions, fates, st.booleans())))
def test_a_feed_has_no_gap_and_no_repeat_and_knows_what_is_open(before, missed, moves):
    kernel, read = Kernel(), []
    for action in before:
        kernel.act(action)
    after = max(0, len(kernel.journal) - missed)
    feed = Feed(kernel.page(after), True, "", e.Attendee())
    feed.take_page(kernel.page(after))

    def read_all():
        while feed.behind:
            feed.take_page(kernel.page(feed.seq))
        read.extend(feed.queue)
        feed.queue.clear()

    with patch.object(feed_module, "MAX_QUEUE_LENGTH", 4):
        for action, fate, reads in moves:
            event = kernel.act(action)
            # A delta has no number that could show a gap. After a loss, the broker delivers none before `ready`.
            is_withheld = isinstance(event, e.Delta) and feed.seq < len(kernel.journal)
            for _ in range(0 if is_withheld else {"delivered": 1, "repeated": 2, "dropped": 0}[fate]):
                feed.take_live([event])
            if reads:
                read_all()
    feed.behind |= any(fate == "dropped" for _, fate, _ in moves)  # on `ready`
    read_all()

    assert [event for event in read if isinstance(event, e.Journaled)] == kernel.journal[after:]
    assert (feed.running, list(feed.pending.values())) == (kernel.task, [kernel.question] if kernel.question else [])
    streamed, seq = "", after
    for event in read:
        if isinstance(event, e.Journaled):
            streamed, seq = "", event.seq
        else:
            assert (event.attempt, event.offset) == (str(seq), len(streamed))
            streamed += event.text
    assert streamed == kernel.reply
