import asyncio
import json
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from teatro_core.util import json_lines
from tests.support.fuzzing import pieces, quick, splits

LIMIT = 500


@st.composite
def messages(draw):
    bulk = draw(st.sampled_from(["params", "result", "error"]))
    members = [("jsonrpc", "2.0"), ("id", draw(st.integers(0, 2**53) | st.text("a1-", max_size=36)))]
    members += [("method", "session/prompt")] * (bulk == "params")
    members.append((bulk, {"id": 7, "text": "é" * draw(st.sampled_from([0, LIMIT])), "last": {"id": 8}}))
    return dict(draw(st.permutations(members)))


@quick(60)
@given(st.lists(messages(), max_size=3), splits(900), st.sampled_from(["\n", "\r\n"]))
def test_each_message_passes_whole_or_ends_in_an_error_with_its_id(sent, sizes, ending):
    chunks, passed, refused = pieces("".join(json.dumps(each) + ending for each in sent).encode(), sizes), [], []

    async def read(_):
        return next(chunks, b"")

    async def refuse(error):
        refused.append(json.loads(error)["id"])

    async def listen():
        passed.extend([json.loads(line) async for line in json_lines.accepted_lines(read, refuse)])

    with mock.patch.object(json_lines, "MAX_MESSAGE_SIZE", LIMIT):
        asyncio.run(listen())
    assert refused == [each["id"] for each in sent if "method" in each and len(json.dumps(each)) > LIMIT]
    kept = [each for each in sent if "method" not in each or len(json.dumps(each)) <= LIMIT]
    for before, after in zip(kept, passed, strict=True):
        is_whole = len(json.dumps(before)) <= LIMIT
        assert after == before if is_whole else (after["id"], after["error"]["code"]) == (before["id"], -32600)
