from hypothesis import given
from hypothesis import strategies as st

from teatro.render.output_log import OutputLog
from teatro_core.messages.events import CommandOutput


def log_of(*texts, kept=100):
    log, start = OutputLog(kept), 0
    for text in texts:
        if isinstance(text, str):
            log.add(CommandOutput(call_id="a", stream="s", start=start, end=start + len(text), text=text))
        start += len(text) if isinstance(text, str) else text
    return log


def test_a_progress_bar_is_one_line_and_a_gap_is_named():
    log = log_of("one\r\n10%\r", "20%\r", 5_000, "\x07two\tthree\n")
    assert log.latest(9) == ["one", "20%", "[5,000 bytes are not shown]", "␇two    three"]


def test_old_lines_give_way_and_keep_their_numbers():
    log = log_of("0\n1\n2\n3\n4", kept=2)
    assert (log.first, log.count, log.lines(0, 3), log.lines(3, 9), log.lines(0, 1)) == (2, 5, ["2"], ["3", "4"], [])


@given(st.lists(st.text("ab\r\n", max_size=6), max_size=6))
def test_the_lines_do_not_depend_on_where_the_pieces_end(texts):
    assert log_of(*texts).latest(100) == log_of("".join(texts)).latest(100)
