import re

from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.browser import wording
from teatro_actors.browser.keys import key_events
from teatro_core.runtime.errors import UsageError
from teatro_lib.secrets.excerpts import show

quick = settings(derandomize=True, max_examples=60, deadline=None)
outlines = st.lists(st.sampled_from(["# Title", "e1 button", "e2 link", "text", "é"]), min_size=1, max_size=40)


def shown(text):
    return "".join(show(excerpt, []) for excerpt in text)


@quick
@given(st.text("aé€😀\n", min_size=1, max_size=8), st.integers(1, 30_000))
def test_reading_on_gives_the_whole_text(piece, times):
    page, read, offset = piece * times, "", 0
    while found := re.fullmatch(
        r"(?s)(.*)\n\[.* offset (\d+)\.\]", last := shown(wording.portion(page.encode(), offset))
    ):
        read, offset = read + found[1], int(found[2])
    assert read + last == page


@quick
@given(outlines, outlines)
def test_a_change_is_never_silent_and_shows_each_new_line(before, after):
    told = shown(wording.changes("\n".join(before).encode(), "\n".join(after).encode()))
    assert bool(told) == (before != after) and set(after) - set(before) <= set(told.split("\n"))


@quick
@given(st.lists(st.sampled_from(["Control", "shift", "enter", "a", "ß", "+", "", "F99"]), min_size=1, max_size=4))
def test_a_key_goes_down_and_up_or_is_refused_in_words(parts):
    try:
        down, up = key_events("+".join(parts))
    except UsageError as error:
        assert "Control+" in str(error)
    else:
        assert down["key"] == up["key"] != "" and up["type"] == "keyUp"
