"""An answer that is sent with the last calls saves a request, on every protocol."""

import pytest

from tests.actors.gateway.server import Provider
from tests.actors.gateway.streams import STREAMS, Turn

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
