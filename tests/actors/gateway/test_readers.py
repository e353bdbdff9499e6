"""Each protocol's reader, fed any split of a stream, and streams that are damaged."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_actors.gateway.failures import Failure
from teatro_actors.gateway.history import Omissions, Transcript
from teatro_actors.gateway.reply import Reply, priced, replay_of
from teatro_core.messages.base import encode
from teatro_core.messages.model import AssistantEntry, Credentials, Model, Prefix, UserEntry
from tests.actors.gateway.driver import BASH, NAMES
from tests.actors.gateway.streams import OUTPUT, PROMPT, STREAMS, Turn, frame
from tests.support.fuzzing import damaged_bytes, damaged_value, pieces, quick, splits

pytestmark = pytest.mark.parametrize("protocol", [name for name in STREAMS if name != "azure"])
WORDS = st.text('aé😀 \n\r\u2028\x85"\\{:', min_size=1, max_size=6) | st.sampled_from(["data: [DONE]", "</think>"])
CALLS = st.lists(st.dictionaries(WORDS, WORDS, min_size=1, max_size=2), max_size=2).map(
    lambda each: tuple((f"id{number}", "bash", arguments) for number, arguments in enumerate(each))
)
TURNS = st.builds(Turn, st.lists(WORDS, min_size=1, max_size=3), CALLS, WORDS | st.just(""), st.booleans())
FULL = Turn(("Hé", "llo"), (("id0", "bash", {"command": "ls"}),), "Hm")


def send_back(model, entry):
    transcript = Transcript("session", model, Prefix(system="", tools=(BASH,)), Omissions())
    json.loads(b"".join(transcript.body([UserEntry(text="Go"), entry, UserEntry(text="On")], 3)))


def read(protocol, chunks):
    """As the gateway does. What it gives must fit in a message, the usage ledger and the next request."""
    model = Model(provider="p", name=NAMES.get(protocol, "m"), base_url="http://127.0.0.1/v1", protocol=protocol)
    transcript, reply = Transcript("session", model, Prefix(system="", tools=(BASH,)), Omissions()), Reply()
    reader = transcript.wire.reader(reply)

    def flush(last):
        for channel in (reply.text, reply.reasoning):
            channel.show(channel.take(last), last)

    try:
        for chunk in [*chunks, b"\n"]:
            if not reply.ended:
                reader.feed(chunk)
                flush(False)
                if reply.find_early_calls(transcript.names):  # The stream could break here.
                    kept = replay_of(transcript.origin, reader.replay_up_to(len(reply.early_calls)))
                    send_back(model, AssistantEntry(text="", calls=tuple(reply.early_calls), replay=kept))
        if not reply.finished:
            return None
        flush(True)
        replay = reader.replay()
    except Failure as failure:
        encode(failure.describe(model, Credentials()))
        return None
    text, calls, usage = "".join(reply.text.shown), reply.calls(transcript.names), priced(reply.usage, None)
    entry = AssistantEntry(text=text, calls=calls, replay=replay_of(transcript.origin, replay))
    encode((entry, usage))
    counts = (usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens, usage.cache_write_tokens)
    assert all(0 <= count < 2**40 for count in counts) and math.isfinite(usage.cost_usd or 0)
    send_back(model, entry)
    return text, "".join(reply.reasoning.shown), [call.arguments for call in calls], reply.cut_short, usage, replay


def events_of(protocol):
    parts = STREAMS[protocol](FULL).parts
    if protocol == "bedrock":
        return [json.loads(part[12 + int.from_bytes(part[4:8]) : -4]) for part in parts]
    events = [json.loads(part[part.index(b"{") :]) for part in parts if b"{" in part]
    if protocol == "openai":  # what some servers add
        thought = [{"type": "thinking", "thinking": [{"text": "a"}]}, {"text": "b"}]
        details = [{"type": "reasoning.text", "text": "c", "signature": "d"}]
        events.insert(0, {"choices": [{"delta": {"content": thought, "reasoning_details": details}}], "error": None})
        events[-1]["usage"]["cost"] = 0.1
    return events


def stream_of(protocol, events):
    if protocol == "bedrock":
        return [frame("event", event, ensure_ascii=True) for event in events]
    return [f"{'data: ' * (protocol != 'ollama')}{json.dumps(event)}\n\n".encode() for event in events]


@quick(15)
@given(TURNS, splits(), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_split_and_any_line_ending_give_the_same_reply(protocol, turn, sizes, ending):
    stream = b"".join(STREAMS[protocol](turn).parts)
    if protocol != "bedrock":
        stream = stream.replace(b"\r\n", b"\n").replace(b"\n", ending)
    text, reasoning, calls, cut_short, usage, _ = whole = read(protocol, [stream])
    assert (text, reasoning, cut_short) == ("".join(turn.text), turn.reasoning, turn.cut_short)
    assert list(map(json.loads, calls)) == [arguments for _, _, arguments in turn.calls]
    assert (usage.prompt_tokens, usage.completion_tokens) == (PROMPT, OUTPUT)
    assert read(protocol, pieces(stream, sizes)) == whole


@quick(40)
@given(st.data())
def test_events_with_any_values_give_a_usable_reply_or_a_failure(protocol, data):
    read(protocol, stream_of(protocol, data.draw(damaged_value(events_of(protocol)))))


@quick(20)
@given(st.data(), splits(400))
def test_damaged_bytes_give_a_usable_reply_or_a_failure(protocol, data, sizes):
    stream = b"".join(STREAMS[protocol](FULL).parts)
    got = read(protocol, pieces(data.draw(damaged_bytes(stream)), sizes))
    if protocol == "bedrock" and got:  # its frames have checksums
        assert got[:3] == read(protocol, [stream])[:3]


def test_half_a_character_in_any_text_leaves_the_reply_usable(protocol):
    events = json.loads(json.dumps(events_of(protocol)).replace("llo", "llo\\ud83d"))
    assert read(protocol, stream_of(protocol, events))[0].endswith("Héllo\ufffd")
