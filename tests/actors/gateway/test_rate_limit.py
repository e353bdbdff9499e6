import threading

from teatro_actors.gateway import rate_limit
from teatro_actors.gateway.rate_limit import RateLimit
from teatro_core.messages.model import Credentials, ModelFailed, ModelNotice, ModelReplied
from teatro_core.messages.tasks import EndTask
from tests.actors.gateway.server import error
from tests.actors.gateway.streams import say


def pair(talk, **model):
    """Returns two conversations of different tasks with one model, which have both had a reply."""
    first = talk(**model)
    second = talk(base_url=first.model.base_url, **model)
    second.task = "second"
    for chat in (first, second):
        chat.ask("Go", gets=[say("Hi")])
    return first, second


def test_a_refusal_costs_no_retry_while_other_tasks_use_the_limit(talk, gateway):
    first, second = pair(talk, retries=1)
    refusals = [error(429, "Slow down", {"retry-after-ms": "1"})] * 2
    assert isinstance(first.ask("Go", gets=[*refusals, say("Hi")]), ModelReplied)
    assert len(first.notices) == 2 and "All its tasks wait" in first.notices[0]
    gateway.send(EndTask(session=second.session, task="second", stamp="stamp", kill=False))
    assert isinstance(first.ask("Go", gets=refusals), ModelFailed)


def test_other_tasks_are_told_to_wait_unless_they_have_another_key(talk, provider, gateway):
    first, second = pair(talk)
    provider.play(error(429, "Slow down", {"retry-after": "100"}))
    for chat in (first, second):
        chat.start("Go")
        assert isinstance(chat.next(), ModelNotice) and "its tasks wait for" in chat.notices[0]
    other = talk(base_url=first.model.base_url, credentials=Credentials(api_key="another"))
    assert other.ask("Go", gets=[say("Hi")]).text == "Hi" and not other.notices
    assert len(provider.requests) == 4
    for chat in (first, second):
        gateway.send(EndTask(session=chat.session, task=chat.task, stamp="stamp", kill=True))


def test_a_cancelled_request_leaves_the_line():
    limit, cancelled = RateLimit(), threading.Event()
    limit.note_refusal(1000)
    waiting = threading.Thread(target=limit.take_turn, args=(cancelled,), daemon=True)
    waiting.start()
    cancelled.set()
    limit.wake()
    waiting.join(60)
    assert not waiting.is_alive()


def test_waits_double_once_for_refusals_that_come_together_and_end_when_nobody_gets_a_reply():
    now = 1000.0
    limit, waits = RateLimit(lambda: now), []
    for _ in range(8):
        for _ in range(3):
            limit.note_refusal(None)
        waits.append(limit.closed_for())
        now += waits[-1]
    assert waits == [0.5, 1, 2, 4, 8, 16, 30, 30]
    now = 1000 + rate_limit.SILENT_SECONDS
    assert not limit.is_worth_waiting(1000)
    limit.note_reply()
    assert limit.is_worth_waiting(1000)
    now = 1000 + rate_limit.PATIENCE_SECONDS
    limit.note_reply()
    assert not limit.is_worth_waiting(1000)
