from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.kernel.runtime.outbox import FRAME_SECONDS, Outbox
from teatro_core.messages.requests import Published


class Harness:
    def __init__(self):
        self.now, self.sent = 1.0, []
        self.outbox = Outbox(lambda to, message: self.sent.append(message), lambda: self.now)

    def publish(self, session, event, routine=True):
        (self.outbox.send_soon if routine else self.outbox.send)(
            ("client:a",), Published(project="/p", session=session, events=(event,))
        )


def test_the_first_goes_at_once_and_the_rest_of_a_frame_together():
    harness = Harness()
    for number in range(4):
        harness.publish("1", number)
    assert 0 < harness.outbox.tick() < 2 * FRAME_SECONDS and [news.events for news in harness.sent] == [(0,)]
    harness.now += FRAME_SECONDS
    assert harness.outbox.tick() is None and [news.events for news in harness.sent] == [(0,), (1, 2, 3)]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("12"), st.booleans(), st.sampled_from([0, 0.005, 0.02]), st.booleans())))
def test_each_session_keeps_its_order_and_nothing_urgent_waits(moves):
    harness = Harness()
    for number, (session, routine, seconds, ticks) in enumerate(moves):
        harness.publish(session, number, routine)
        assert routine or sum(len(news.events) for news in harness.sent) == number + 1
        harness.now += seconds
        if ticks:
            harness.outbox.tick()
    harness.now += FRAME_SECONDS
    harness.outbox.tick()
    for session in "12":
        arrived = [event for news in harness.sent if news.session == session for event in news.events]
        assert arrived == [number for number, move in enumerate(moves) if move[0] == session]
