"""All that a provider bills counts towards the limits, also when no reply came of it."""

import threading

from teatro import events
from tests.support.model import Reply
from tests.support.stage import eventually


def requests_counted(stage):
    return sum(row["requests"] for row in stage.json("stats", "--by", "project") if row["name"] == str(stage.project))


def test_attempts_that_fail_halfway_count_towards_the_budget(stage, model):
    model.play(Reply("word " * 4000, finish="error"))
    result = stage.json("--budget", "5000", "go on for ever", expect=2)
    assert "the limit is 5,000" in result["error"]
    assert result["usage"]["completionTokens"] == 5000
    assert requests_counted(stage) == len(model.requests) == 1


def test_a_reply_that_is_cancelled_halfway_is_in_the_ledger(stage, model):
    gate = threading.Event()
    model.play(Reply("word " * 400, pieces=2, gate=gate))
    with stage.client() as client:
        session = client.start("write a lot")
        next(event for event in session if isinstance(event, events.AssistantContentDelta))
        session.cancel()
        assert session.result().status == "cancelled"
    eventually(lambda: requests_counted(stage) == 1, "the ledger")
    gate.set()


def test_an_assumed_window_is_told_once_a_request_is_long_enough_for_it_to_matter(own_stage):
    long = "word " * 4000
    assert "assumed" not in own_stage.run("a short one").stderr
    assert "assumed" not in own_stage.run("--context-window", 50_000, long).stderr
    assert "The context window of scripted is not known, so 128,000 tokens are assumed" in own_stage.run(long).stderr
    assert "assumed" not in own_stage.run(long).stderr
