"""Output limits, reasoning after a rewritten history, and the providers' own compaction."""

import dataclasses

import pytest
from msgspec.structs import replace

from teatro_core.messages.model import AssistantEntry, UserEntry
from tests.actors.gateway import streams
from tests.actors.gateway.driver import results
from tests.actors.gateway.server import error
from tests.actors.gateway.streams import SIGNATURE, STREAMS, Turn

DONE = Turn(("Done.",))
WORK = Turn(("Looking.",), (("a", "bash", {"command": "ls"}),), "Hmm.")
CLAUDE, GPT = "claude-opus-5-6", "gpt-6.2-sol"
MILLION = {"context_window": 1_000_000}


def cut(protocol, tokens, turn=DONE):
    response = STREAMS[protocol](dataclasses.replace(turn, cut_short=True))
    response.parts = [part.replace(b'_tokens": 20', b'_tokens": %d' % tokens) for part in response.parts]
    return response


def limits(provider):
    return [request.json.get("max_tokens") for request in provider.requests]


@pytest.mark.parametrize(
    ("protocol", "settings", "tokens", "limit"),
    [
        ("anthropic", MILLION, 0, 64_000),
        ("anthropic", MILLION | {"effort": "xhigh"}, 0, 128_000),
        ("anthropic", MILLION | {"max_tokens": 500}, 0, 500),
        ("anthropic", MILLION, 950_000, 32_000),
        ("anthropic", {"context_window": 200_000}, 0, 50_000),
        ("openai", MILLION, 0, None),
        ("openai", MILLION | {"options": {"outputLimit": True}}, 0, 64_000),
    ],
)
def test_the_limit_follows_the_effort_and_the_room_in_the_window(talk, provider, protocol, settings, tokens, limit):
    talk(protocol, **settings).ask("Go", gets=[STREAMS[protocol](DONE)], tokens=tokens)
    assert limits(provider) == [limit]


@pytest.mark.parametrize(("protocol", "usual", "raised"), [("anthropic", 64_000, 128_000), ("openai", None, 64_000)])
def test_a_cut_reply_is_asked_for_once_more_with_a_limit_that_stays(talk, provider, protocol, usual, raised):
    session = talk(protocol, **MILLION)
    assert not session.ask("Go", gets=[cut(protocol, usual or 4096), STREAMS[protocol](DONE)]).cut_short
    assert f"{raised:,}" in session.notices[0]
    assert [usage.completion_tokens for usage in session.spent] == [usual or 4096]
    assert session.ask("Go", gets=[cut(protocol, raised)]).cut_short
    assert limits(provider) == [usual, raised, raised]


def test_a_cut_reply_with_a_call_stands_and_the_next_has_more_room(talk, provider):
    session = talk("anthropic", **MILLION)
    reply = session.ask("Go", gets=[cut("anthropic", 64_000, WORK)])
    session.ask(*results(reply), gets=[streams.anthropic(DONE)])
    assert (reply.cut_short, limits(provider)) == (True, [64_000, 128_000])


def test_the_users_limit_and_the_models_own_are_not_passed(talk, provider):
    assert talk("anthropic", max_tokens=9000).ask("Go", gets=[cut("anthropic", 9000)]).cut_short
    too_high = error(400, "max_tokens: 64000 > 32000, which is the maximum")
    assert talk("anthropic", **MILLION).ask("Go", gets=[too_high, cut("anthropic", 32_000)]).cut_short
    assert limits(provider) == [9000, 64_000, 32_000]


def test_a_raised_limit_that_the_server_refuses_is_given_up(talk, provider):
    refusal = error(413, "Tokens per minute: Limit 8000, Requested 65000")
    session = talk(**MILLION)
    assert session.ask("Go", gets=[cut("openai", 2048), refusal, cut("openai", 2048)]).cut_short
    session.ask("Go", gets=[streams.openai(DONE)])
    assert limits(provider) == [None, 64_000, None, None]


@pytest.mark.parametrize(
    ("protocol", "mark", "complaint"),
    [
        ("anthropic", b'"eager_input_streaming":true', "tools.0.custom.eager_input_streaming: Extra inputs"),
        ("bedrock", b'"anthropic_beta":["fine-grained-tool-streaming-2025-05-14"]', "invalid beta flag"),
    ],
)
def test_claude_streams_long_arguments_where_the_server_lets_it(talk, provider, protocol, mark, complaint):
    assert talk(protocol).ask("Go", gets=[error(400, complaint), STREAMS[protocol](DONE)]).text == "Done."
    assert [mark in request.body for request in provider.requests] == [True, False]


@pytest.mark.parametrize(
    ("protocol", "name", "is_kept"),
    [
        ("anthropic", CLAUDE, False),
        ("bedrock", f"global.anthropic.{CLAUDE}", False),
        ("openai", "anthropic/claude-opus-5.6", False),
        ("anthropic", "claude-haiku-4-5", True),
        ("anthropic", "MiniMax-M4", True),
        ("responses", GPT, True),
        ("gemini", "gemini-4-neon", True),
        ("openai", "deepseek-v4-pro", True),
    ],
)
def test_only_claude_loses_the_reasoning_that_follows_a_change(talk, provider, protocol, name, is_kept):
    session = talk(protocol, name=name)
    reply = session.ask("Go", gets=[STREAMS[protocol](WORK)])
    session.restart(UserEntry(text="A digest"), replace(session.entries[1], prefix_changed=True))
    session.ask(*results(reply), gets=[STREAMS[protocol](DONE)])
    mark = "Hmm." if protocol == "openai" else SIGNATURE
    assert (mark.encode() in provider.requests[-1].body) == is_kept


def ask_to_compact(session, *gets):
    """Works for two rounds, and asks to compact all before the second."""
    stream = STREAMS[session.model.protocol]
    reply = session.ask("Go", gets=[stream(WORK)])
    reply = session.ask(*results(reply, "first"), gets=[stream(WORK)])
    return session.ask(*results(reply, "second"), "Summarise", gets=gets, compact_before=3)


def go_on_from(session, reply, *gets):
    session.restart(UserEntry(text="In words", compaction=reply.replay), *session.entries[3:5])
    return session.ask("A digest", gets=gets)


def test_claude_compacts_a_request_that_it_has_seen_and_the_kept_turn_follows_the_block(talk, provider):
    session = talk("anthropic", name=CLAUDE)
    reply = ask_to_compact(session, streams.anthropic_compaction())
    _, earlier, asked = provider.requests
    assert asked.json == earlier.json | {"compaction": {"type": "summarize", "instructions": "Summarise"}}
    assert (reply.compacted, reply.text) == (True, streams.SUMMARY)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (streams.PROMPT, streams.OUTPUT)
    go_on_from(session, reply, streams.anthropic(DONE))
    block, kept, last = session.request["messages"]
    assert block == {"role": "assistant", "content": [streams.CLAUDE_COMPACTION]}
    assert (kept["content"][0]["signature"], last["content"][-1]["text"]) == (SIGNATURE, "A digest")
    betas = [request.headers.get("anthropic-beta") for request in provider.requests]
    assert betas == [None, None, "compact-2026-09-04", "compact-2026-09-04"]


def test_gpt_compacts_a_request_that_it_has_seen_and_the_kept_turn_follows_the_item(talk, provider):
    session = talk("responses", name=GPT)
    reply = ask_to_compact(session, streams.responses_compaction())
    _, earlier, asked = (request.json for request in provider.requests)
    assert asked == earlier | {"input": [*earlier["input"], {"type": "compaction_trigger"}]}
    go_on_from(session, reply, streams.responses(DONE))
    _, item, reasoning, *_ = session.request["input"]
    assert (item, reasoning["encrypted_content"]) == (streams.GPT_COMPACTION, SIGNATURE)


@pytest.mark.parametrize(("protocol", "name"), [("anthropic", CLAUDE), ("responses", GPT)])
@pytest.mark.parametrize("is_ignored", [False, True])
def test_the_model_writes_the_summary_if_the_server_does_not_compact(talk, provider, protocol, name, is_ignored):
    first = STREAMS[protocol](WORK) if is_ignored else error(400, "Extra inputs are not permitted")
    reply = ask_to_compact(talk(protocol, name=name), first, STREAMS[protocol](DONE))
    assert (reply.compacted, reply.text, reply.calls) == (False, "Done.", ())
    last = provider.requests[-1].body
    assert (b"second" in last, b"Summarise" in last, b"compaction" in last) == (True, True, False)


def test_a_compaction_that_is_refused_or_foreign_gives_way_to_its_text(talk, provider):
    session = talk("anthropic", name=CLAUDE)
    reply = ask_to_compact(session, streams.anthropic_compaction())
    go_on_from(session, reply, error(400, "The compaction block is misplaced"), streams.anthropic(DONE))
    assert session.request["messages"][0]["content"][0]["text"] == "In words"
    assert SIGNATURE.encode() not in provider.requests[-1].body
    other = talk()
    other.ask(UserEntry(text="In words", compaction=reply.replay), AssistantEntry(text="Yes"), gets=[streams.say("Hi")])
    assert other.request["messages"][1] == {"role": "user", "content": "In words"}
