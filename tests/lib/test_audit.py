import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_lib import audit

CALLS = st.lists(st.tuples(st.sampled_from(["1", "12"]), st.sampled_from(["bash", "é"]), st.text(max_size=30)))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(CALLS, st.integers(1, 30), st.sampled_from([None, "1"]), st.sampled_from([None, "é"]), st.integers(400, 900))
def test_the_latest_entries_are_the_same_wherever_a_block_ends(calls, count, session, tool, block):
    entries = [audit.AuditEntry("2030-01-01T", s, "task", t, f'"session":"1"{a}', "ok", 1, "") for s, t, a in calls]
    with tempfile.TemporaryDirectory() as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(audit, "BLOCK", block)
        for entry in entries:
            audit.append(store, entry)
        wanted = [entry for entry in entries if session in (None, entry.session) and tool in (None, entry.tool)]
        assert audit.latest(store, count, session, tool) == wanted[-count:]
