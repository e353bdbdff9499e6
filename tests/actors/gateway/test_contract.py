"""What every protocol must do."""

import base64
import itertools
import json

import pytest
from msgspec.structs import replace

from teatro_actors.gateway.history import IMAGE_NOTE
from teatro_core.messages.model import Credentials, Prices, Usage, UserEntry
from tests.actors.gateway.driver import KEY, NAMES, PICTURE, calls, results
from tests.actors.gateway.server import DROP, Response, error
from tests.actors.gateway.streams import CACHED, OUTPUT, PROMPT, SIGNATURE, STREAMS, Turn, frame, sse

WORK = Turn(
    ("Let me ", "look: é\u2028\x85🙂"),
    (("call_a", "bash", {"command": "ls é"}), ("call_b", "bash", {"command": "pwd"})),
    "A private thought.",
)
DONE = Turn(("Done.",))
ENCODED_PICTURE = base64.b64encode(PICTURE.data)


def replayed(protocol):
    return (WORK.reasoning if protocol in ("openai", "ollama") else SIGNATURE).encode()


@pytest.mark.parametrize("piece", [1_000_000, 7])
def test_a_reply_is_read_wherever_the_network_splits_it(talk, protocol, piece):
    response = STREAMS[protocol](WORK)
    data = b"".join(response.parts)
    response.parts = [data[start : start + piece] for start in range(0, len(data), piece)]
    reply = talk(protocol, prices=Prices(input=10, output=100, cache_read=1)).ask("Go", gets=[response])
    assert (reply.text, reply.reasoning, reply.cut_short) == ("".join(WORK.text), WORK.reasoning, False)
    assert calls(reply) == [(name, arguments) for _, name, arguments in WORK.calls]
    assert reply.usage == Usage(
        prompt_tokens=PROMPT,
        completion_tokens=OUTPUT,
        cached_tokens=CACHED,
        cache_write_tokens=0,
        cost_usd=(40 * 10 + 60 * 1 + 20 * 100) / 1e6,
    )


@pytest.mark.parametrize(
    ("protocol", "options", "path", "header"),
    [
        ("openai", {}, "/chat/completions", "authorization"),
        ("responses", {}, "/responses", "authorization"),
        ("anthropic", {}, "/v1/messages", "authorization"),
        ("anthropic", {"keyHeader": "X-Api-Key"}, "/v1/messages", "x-api-key"),
        ("gemini", {}, "/v1beta/models/gemini-4-neon:streamGenerateContent?alt=sse", "x-goog-api-key"),
        ("bedrock", {}, "/model/global.anthropic.claude-sonnet-4-6%3A0/converse-stream", "authorization"),
        ("ollama", {}, "/api/chat", "authorization"),
        ("azure", {}, "/openai/v1/responses", "api-key"),
        ("azure", {"apiVersion": "2025-04-01"}, "/openai/responses?api-version=2025-04-01", "api-key"),
        (
            "azure",
            {"useDeploymentBasedUrls": True, "apiVersion": "2025-04-01"},
            "/openai/deployments/m/chat/completions?api-version=2025-04-01",
            "api-key",
        ),
    ],
)
def test_the_address_the_key_and_custom_headers(talk, provider, protocol, options, path, header):
    chat = talk(protocol, options=options, credentials=Credentials(api_key=KEY, headers={"X-Team": "blue"}))
    stream = STREAMS["openai" if "chat/completions" in path else protocol]
    assert chat.ask("Go", gets=[stream(DONE)]).text == "Done."
    (request,) = provider.requests
    assert request.path == f"/{chat.session}{path}"
    assert [name for name, value in request.headers.items() if KEY in value] == [header]
    assert request.headers["x-team"] == "blue"


def test_the_output_limit_is_reported(talk, protocol):
    assert talk(protocol).ask("Go", gets=[STREAMS[protocol](Turn(("Half",), cut_short=True))]).cut_short


def test_reasoning_and_images_go_back_with_the_results(talk, provider, protocol):
    chat, stream = talk(protocol), STREAMS[protocol]
    reply = chat.ask(UserEntry(text="Go", images=(PICTURE,)), gets=[stream(WORK)])
    chat.ask(*results(reply, "the output", images=(PICTURE,)), gets=[stream(DONE)])
    body = provider.requests[-1].body
    assert (body.count(replayed(protocol)), body.count(b"the output"), body.count(ENCODED_PICTURE)) == (1, 2, 3)


def test_each_request_extends_the_last_and_a_restart_changes_no_byte(talk, provider, protocol):
    chat = talk(protocol, options={"cacheControl": False})
    new = ["Go"]
    for _ in range(5):
        new = results(chat.ask(*new, gets=[STREAMS[protocol](WORK)]))
    bodies = [request.body for request in provider.requests]
    assert all(later.startswith(earlier[:-2]) for earlier, later in itertools.pairwise(bodies))
    chat.entries.pop()
    chat.sent, chat.epoch = 0, 1
    chat.ask(gets=[STREAMS[protocol](DONE)])
    assert provider.requests[-1].body == bodies[-1]


@pytest.mark.parametrize(
    ("protocol", "name", "mark"),
    [
        ("anthropic", NAMES["anthropic"], "cache_control"),
        ("bedrock", NAMES["bedrock"], "cachePoint"),
        ("openai", "anthropic/claude-sonnet-5.6", "cache_control"),
    ],
)
def test_cache_marks_sit_on_the_prompt_and_the_last_two_inputs(talk, provider, protocol, name, mark):
    chat = talk(protocol, name=name, options={"cacheControl": True} if protocol == "openai" else {})
    for number in range(4):
        chat.ask(f"Question {number}", gets=[STREAMS[protocol](DONE)])
    marked = [mark in json.dumps(message) for message in chat.request["messages"] if message["role"] == "user"]
    assert marked == [False, False, True, True]
    assert provider.requests[-1].body.count(mark.encode()) == 3


@pytest.mark.parametrize("other", STREAMS)
def test_another_model_gets_the_history_without_the_reasoning(talk, provider, protocol, other):
    chat = talk(protocol)
    reply = chat.ask("Go", gets=[STREAMS[protocol](WORK)])
    chat.model = replace(chat.model, protocol=other, name="another")
    assert chat.ask(*results(reply, "the output"), gets=[STREAMS[other](DONE)]).text == "Done."
    body = provider.requests[-1].body
    assert (body.count(b"the output"), body.count(b"pwd"), body.count(b"Let me look")) == (2, 1, 1)
    assert SIGNATURE.encode() not in body and WORK.reasoning.encode() not in body


def test_rejected_reasoning_is_left_out_once_and_for_all(talk, provider, protocol):
    chat, stream = talk(protocol), STREAMS[protocol]
    reply = chat.ask("Go", gets=[stream(WORK)])
    chat.ask(*results(reply), gets=[error(400, "Invalid `signature` in `thinking` block"), stream(DONE)])
    assert "earlier reasoning" in chat.notices[0]
    chat.ask("More", gets=[stream(DONE)])
    assert [replayed(protocol) in request.body for request in provider.requests] == [False, True, False, False]


def test_a_rejected_image_is_swapped_for_a_note_and_accepted_ones_stay(talk, provider, protocol):
    chat, stream = talk(protocol), STREAMS[protocol]
    reply = chat.ask(UserEntry(text="Go", images=(PICTURE,)), gets=[stream(WORK)])
    chat.ask(*results(reply, images=(PICTURE,)), gets=[error(400, "Could not process image"), stream(DONE)])
    assert "image" in chat.notices[0]
    chat.ask("More", gets=[stream(DONE)])
    assert [request.body.count(ENCODED_PICTURE) for request in provider.requests] == [1, 3, 1, 1]
    assert IMAGE_NOTE.encode() in provider.requests[-1].body


@pytest.mark.parametrize("ending", [[], [DROP]])
def test_a_stream_without_its_finish_is_tried_again_from_nothing(talk, protocol, ending):
    whole = STREAMS[protocol](Turn(("Part", "LAST")))
    cut = list(itertools.takewhile(lambda part: b"LAST" not in part, whole.parts))
    chat = talk(protocol, retries=0)
    failed = chat.ask("Go", gets=[Response(cut + ending, content_type=whole.content_type)])
    assert (failed.kind, chat.shown()) == ("outage", "Part")


def test_text_tools_work(talk, protocol):
    chat, stream = talk(protocol, text_tools=True), STREAMS[protocol]
    markup = Turn(("On it.\n<tool_", 'call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>'))
    reply = chat.ask("Go", gets=[stream(markup)])
    assert (reply.text, calls(reply), reply.usage.prompt_tokens) == ("On it.", [("bash", {"command": "ls"})], PROMPT)
    chat.ask(*results(reply, "a.txt"), gets=[stream(DONE)])
    assert not {"tools", "toolConfig"} & set(chat.request)
    told = "<tool_response>\na.txt\n</tool_response>\nAnswer my request from this result, unless more steps are needed."
    assert json.dumps(told) in json.dumps(chat.request)


@pytest.mark.parametrize(
    ("protocol", "parts", "kind"),
    [
        ("openai", sse({"error": {"code": 502, "message": "Upstream"}}), "outage"),
        ("openai", sse({"choices": [{"finish_reason": "network_error"}]}), "outage"),
        ("openai", sse({"choices": [{"finish_reason": "content_filter"}]}), "rejected"),
        ("openai", sse({"error": {"message": "x", "code": "insufficient_quota"}}), "quota"),
        ("openai", [b"data: {broken\n\n"], "outage"),
        ("responses", sse({"type": "error", "code": "server_error", "message": "x"}), "outage"),
        ("responses", sse({"type": "error", "error": {"code": "context_length_exceeded"}}), "overflow"),
        ("responses", sse({"type": "response.failed", "response": {"error": {"code": "bio_policy"}}}), "rejected"),
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error", "message": "x"}}), "outage"),
        ("anthropic", sse({"type": "error", "error": {"type": "invalid_request_error", "message": "x"}}), "rejected"),
        ("anthropic", sse({"type": "message_delta", "delta": {"stop_reason": "refusal"}}), "rejected"),
        ("anthropic", sse({"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}), "outage"),
        ("gemini", sse({"promptFeedback": {"blockReason": "SAFETY"}}), "rejected"),
        ("gemini", sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), "outage"),
        ("gemini", sse({"candidates": [{"finishReason": "RECITATION"}]}), "rejected"),
        ("bedrock", [frame("throttlingException", {"message": "Too many tokens"}, "exception")], "outage"),
        ("bedrock", [frame("validationException", {"message": "Input is too long"}, "exception")], "overflow"),
        ("bedrock", [frame("validationException", {"message": "x"}, "exception")], "rejected"),
        ("bedrock", [frame("messageStop", {"stopReason": "end_turn"}).replace(b"end_", b"END_")], "outage"),
        ("ollama", [b'{"error": "the runner stopped"}\n'], "outage"),
    ],
)
def test_an_error_inside_a_successful_response(talk, protocol, parts, kind):
    stream = STREAMS[protocol](DONE)
    stream.parts = parts + stream.parts
    assert talk(protocol, retries=0).ask("Go", gets=[stream]).kind == kind
