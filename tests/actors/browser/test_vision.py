"""A second model describes and judges screenshots, and a task that another client takes over keeps its browser."""

import base64
import json
import os
import signal
import threading

import pytest

from tests.support.model import ModelServer, Refusal, Reply, call

KEY = "eyes-" + "key-0451-quince"


@pytest.fixture(scope="module")
def eyes(user):
    """The vision model, at a provider of its own."""
    server = ModelServer()
    user.run("provider", "add", "eyes", "--base-url", server.url)
    user.run("keys", "set", "eyes", input=KEY)
    user.run("config", "set", "tools.browser.visionModel", "eyes/owl")
    yield server
    server.close()


def asked(request):
    words, picture = request["messages"][-1]["content"]
    assert base64.b64decode(picture["image_url"]["url"].partition(",")[2]).startswith(b"\x89PNG")
    assert (request["model"], request.headers["authorization"], request.get("tools")) == ("owl", f"Bearer {KEY}", None)
    return words["text"]


def test_the_vision_model_gets_the_picture_and_the_task_gets_words(user, eyes, site):
    answers = {
        "What colour": "A green square.",
        "is green": "**PASS** It is.",
        "is red": "Fail: it is green.",
        "is pretty": "That depends.",
        "is round": Refusal(400, "this model takes no image"),
    }
    eyes.play(lambda request: next(answer for words, answer in answers.items() if words in asked(request)))
    user.model.play(
        call("browser_navigate", url=site.page("<h1>Art</h1><canvas style='background:green'></canvas>")),
        call("browser_describe_screenshot", question="What colour is it?"),
        *(call("browser_judge", expectation=f"It is {word}") for word in ("green", "red", "pretty", "round")),
        call("browser_judge", expectation="It is green", shows=["Price"]),
        "Seen.",
    )
    outcome = user.json("--target-origin", site.url, "look at it")
    described, *judged = user.model.requests[-1].results[1:]
    assert described.startswith("The vision model says: A green square.") and "# Art" in described
    assert [each.partition("\n")[0] for each in judged] == ["PASS", "FAIL", "UNDECIDED", "UNDECIDED", "FAIL"]
    assert "takes no image" in judged[3] and "Not shown: Price" in judged[4]
    assert len(eyes.requests) == 6 and not any(b"image_url" in request.body for request in user.model.requests)
    assert outcome["usage"]["completionTokens"] == 10 * (len(user.model.requests) + 5)
    assert "eyes/owl" in json.dumps(user.json("stats", "--by", "model"))


def test_a_look_counts_towards_the_budget(user, eyes, site):
    eyes.play("Noise.")
    noise = "const pen = c.getContext('2d'), dots = pen.createImageData(120, 120); crypto.getRandomValues(dots.data)"
    page = site.page(f"<canvas id=c></canvas><script>{noise}; pen.putImageData(dots, 0, 0)</script>")
    user.model.play(call("browser_navigate", url=page), call("browser_describe_screenshot"), "Seen.")
    outcome = user.json("--target-origin", site.url, "--budget", "15000", "look at it", expect=None)
    assert (outcome["status"], len(user.model.requests), len(eyes.requests)) == ("stopped", 2, 1)


def test_a_call_with_no_model_of_its_own_is_judged_too(client, eyes, site):
    eyes.play("FAIL The page is blank.")
    options = {"target_origins": [site.url], "session": "lone"}
    client.call("browser_navigate", {"url": site.page("")}, **options)
    assert client.call("browser_judge", {}, **options).final == "FAIL\nThe vision model says: FAIL The page is blank."
    assert "visibly broken" in asked(eyes.requests[0])


def test_another_client_lends_the_browser_and_the_vision_model_after_a_restart(user, eyes, site):
    eyes.play(Reply("A shop.", gate=(gate := threading.Event())))
    visit = call("browser_navigate", url=f"{site.url}/shop")
    user.model.play(visit, call("browser_describe_screenshot"), visit, "Seen.")
    with user.client() as starter:
        session = starter.start("look at it", target_origins=[site.url], detach=True)
    with user.client() as other:
        following = other.attach(session.id)
        eyes.await_requests(1)
        eyes.script = ["A shop."]
        os.kill(user.pids()["supervisor"], signal.SIGKILL)
        result = following.result()
        gate.set()
    _, described, revisited = user.model.requests[-1].results
    assert result.final == "Seen." and "says: A shop." in described and "Corner shop" in revisited
    assert len(eyes.requests) == 2 and asked(eyes.requests[1])
