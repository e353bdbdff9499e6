"""The places that the secret check names are the new lines of the patch, by their numbers in the file."""

import difflib

from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.git.screening import passage_of
from teatro_lib.git import patch

LINES = st.lists(
    st.sampled_from(["", "a", "b", "+", "-", "++ b/x", "@@ -1 +1 @@", "\\ x", "diff --git", "é"]), max_size=25
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(LINES, LINES)
def test_a_passage_numbers_exactly_the_added_lines(old, new):
    hunks = list(difflib.unified_diff(old, new, "a/f", "b/f", lineterm=""))
    if not hunks:
        return
    (file,) = patch.parse("\n".join(["diff --git a/f b/f", *hunks, ""]).encode())
    passage = passage_of(file, "/project")
    rows = zip(passage.lines, passage.data.decode().split("\n"), strict=bool(passage.lines))
    added = [(number, line) for number, line in rows if number]
    assert [line for _, line in added] == [line[1:] for line in hunks[2:] if line.startswith("+")]
    assert all(new[number - 1] == line for number, line in added)
