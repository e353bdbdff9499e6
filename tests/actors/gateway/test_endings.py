"""Only a known ending is an answer, and what the model did not get or say is told to the user."""

import json

import pytest

from teatro_core.messages.model import ModelFailed, ToolDefinition
from tests.actors.gateway import streams
from tests.actors.gateway.server import Response
from tests.actors.gateway.streams import STREAMS, Turn, say

HALF = Turn(("The cause is",))


def rewritten(protocol, old, new):
    response = STREAMS[protocol](HALF)
    assert old in b"".join(response.parts)
    return Response([part.replace(old, new) for part in response.parts], content_type=response.content_type)


def bedrock_ending(reason):
    response = streams.bedrock(HALF)
    response.parts[-2] = streams.frame("messageStop", {"stopReason": reason})
    return response


@pytest.mark.parametrize(
    ("protocol", "response", "reason"),
    [
        ("openai", say("The cause is", finish="abort"), "abort"),
        ("openai", say("The cause is", finish="repetition"), "repetition"),
        ("anthropic", rewritten("anthropic", b"end_turn", b"interrupted"), "interrupted"),
        ("bedrock", bedrock_ending("throttled"), "throttled"),
        ("ollama", rewritten("ollama", b'"stop"', b'"unload"'), "unload"),
        ("responses", rewritten("responses", b'"completed", "usage"', b'"cancelled", "usage"'), "cancelled"),
    ],
)
def test_an_unknown_ending_is_no_answer(talk, protocol, response, reason):
    outcome = talk(protocol, retries=0).ask("Go", gets=[response])
    assert isinstance(outcome, ModelFailed)
    assert "did not finish its reply" in outcome.text and reason in outcome.text


def test_an_aborted_reply_is_asked_for_again(talk):
    assert talk().ask("Go", gets=[say("The cause is", finish="abort"), say("Whole.")]).text == "Whole."


@pytest.mark.parametrize("reason", ["stop", "STOP", "eos", "eos_token", "stop_sequence", "end_turn"])
def test_other_servers_words_for_a_normal_ending_are_known(talk, reason):
    assert talk().ask("Go", gets=[say("Whole.", finish=reason)]).text == "Whole."


@pytest.mark.parametrize("after", ["It passed.", "<tool_response>ok</tool_response> All done."])
def test_the_user_hears_of_text_that_followed_a_call_in_text(talk, after):
    call = f"<tool_call>{json.dumps({'name': 'bash', 'arguments': {'command': 'make'}})}</tool_call>\n"
    reply = talk(text_tools=True).ask("Go", gets=[say(call, after)])
    assert reply.text == ""
    assert ["wrote on after its call" in notice for notice in reply.notices] == [True]
    assert talk(text_tools=True).ask("Go", gets=[say(call)]).notices == ()


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_server_that_counts_too_few_tokens_may_have_dropped_the_tools(talk, protocol):
    large = ToolDefinition(
        name="bash", description="Run a command. " * 100, parameters={"type": "object", "properties": {}}
    )
    conversation = talk(protocol, tools=(large,))
    reply = conversation.ask("Go", gets=[STREAMS[protocol](Turn(("I cannot run that.",)))])
    assert ["--text-tools" in notice for notice in reply.notices] == [True]
    assert conversation.ask("Go on", gets=[STREAMS[protocol](Turn(("No.",)))]).notices == ()
