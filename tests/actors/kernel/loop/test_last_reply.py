"""An answer that is sent with the last calls saves a request, on every protocol."""

import json

import pytest

from tests.actors.gateway.server import Provider
from tests.actors.gateway.streams import STREAMS, Turn
from tests.support.model import Reply

LAST = Turn(
    text=("Writing it.",),
    calls=(
        ("call_1", "write_file", {"path": "made.txt", "content": "right\n"}),
        ("call_2", "message", {"type": "result", "text": "It is right."}),
        ("call_3", "bash", {"command": "grep -q right made.txt && touch tested"}),
    ),
)


@pytest.mark.parametrize("protocol", [name for name in STREAMS if name != "azure"])
def test_an_edit_its_test_and_the_answer_take_one_request(stage, protocol):
    with Provider() as provider:
        provider.play(STREAMS[protocol](LAST))
        stage.env |= {"TEATRO_BASE_URL": provider.url, "TEATRO_API_KEY": "made-up"}
        run = stage.run("--yolo", "--protocol", protocol, "make it")
    assert (run.stdout, len(provider.requests)) == ("It is right.\n", 1)
    assert (stage.project / "tested").exists()
    assert b"message(result)" in provider.requests[0].body


def test_an_answer_waits_for_the_model_to_see_broken_syntax_and_a_hooks_denial(stage, model):
    denial = json.dumps({"decision": "deny", "reason": "No tabs."})
    (stage.project / ".teatro").mkdir()
    hooks = {"afterTool": [f"if grep -q tabbed; then echo '{denial}'; fi"]}
    (stage.project / ".teatro" / "config.json").write_text(json.dumps({"hooks": hooks}))
    files = {"broken.json": '{"a": ', "tabbed.txt": "\t", "whole.json": "{}"}
    model.play(
        *(
            Reply(
                calls=[("write_file", {"path": name, "content": text}), ("message", {"type": "result", "text": name})]
            )
            for name, text in files.items()
        )
    )
    assert stage.run("--yolo", "--trust", "make them").stdout == "whole.json\n"
    assert "syntax error" in model.requests[1].results[0] and b"No tabs." in model.requests[2].body
