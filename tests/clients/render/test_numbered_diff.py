import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro.render import tints
from teatro.render.diff import diff_lines
from teatro.render.numbered_diff import numbered_rows
from teatro.render.rows import cells, painted
from teatro.render.tints import Tint, tints_for

TINTS = {"+": Tint("added", "added word"), "-": Tint("removed", "removed word")}
CART = """\
--- cart.py
+++ cart.py
@@ -9,2 +9,3 @@
 def total(items):
-    return sum(item.price for item in items)
+    assert items
+    return sum(item.cents * item.count for item in items)
@@ -1200 +1201 @@
--- old
+new
"""


def rows(diff, width=80, named="", tints=TINTS):
    return numbered_rows(diff_lines(diff), width, tints, named)


def shown(diff, **options):
    return [painted(row, False).rstrip() for row in rows(diff, **options)]


def styled(diff, style, **options):
    return ["".join(text for text, its in row if its == style) for row in rows(diff, **options)]


def test_lines_have_their_numbers_and_the_named_file_needs_no_heading():
    assert shown(CART, named="cart.py") == [
        "   9   def total(items):",
        "  10 -     return sum(item.price for item in items)",
        "  10 +     assert items",
        "  11 +     return sum(item.cents * item.count for item in items)",
        "   ⋮",
        "1200 - -- old",
        "1201 + new",
    ]
    assert shown(CART)[0] == "cart.py"


def test_only_the_words_that_changed_are_marked_and_the_rest_is_highlighted():
    assert [text for text in styled(CART, "removed word") if text] == ["price"]
    assert [text for text in styled(CART, "added word") if text] == ["cents * item.count"]
    assert "assert" in styled(CART, "added;35")
    assert "cents * item.count" in styled(CART, "32;7", tints={})
    assert styled("@@ -1 +1 @@\n-a\n+a  \n", "added word") == ["", "  "]


def test_git_headings_give_way_to_names_unless_they_alone_name_the_file():
    diff = (
        "diff --git a/a.png b/a.png\nindex 1..2 100644\nBinary files a/a.png and b/a.png differ\n"
        "diff --git a/b b/b\ndeleted file mode 100644\nindex 1..0\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
        "diff --git a/c b/c\nindex 1..2 100644\n--- a/c\n+++ b/c\n@@ -0,0 +1 @@\n+y\n\\ No newline at end of file\n"
    )
    assert shown(diff) == [
        *diff.split("\n")[:3],
        *["deleted file mode 100644", "b · deleted", "  1 - x", ""],
        *["c", "  1 + y", "\\ No newline at end of file"],
    ]


LINES = st.lists(
    st.lists(st.sampled_from(["a", " ", "漢", '"""', "-- ", "++ ", "@@", "\x1b[2J", "x" * 30])).map("".join)
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(LINES, LINES, st.integers(20, 90))
def test_every_character_is_shown_within_the_width_under_its_own_sign(old, new, width):
    lines = diff_lines("\n".join(difflib.unified_diff(old, new, "a.py", "a.py", lineterm="", n=1000)))
    drawn = numbered_rows(lines, width, {}, "a.py")
    assert all(cells(row) <= width for row in drawn)
    for sign in "+- ":
        text = "".join(painted(row[1:], False) for row in drawn if row[0][0][-2] == sign)
        assert text == "".join(line[1:] for line in lines[3:] if line[0] == sign)


@pytest.mark.parametrize(
    ("report", "environment", "added"),
    [
        ("\x1b]11;rgb:ffff/ffff/ffff\x1b\\", {"COLORFGBG": "15;0"}, "48;5;194"),
        ("\x1b]11;rgb:1e/1E/2e\x07", {}, "48;5;22"),
        ("\x1b]11;rgb:0000/0000/0000\x07", {"COLORTERM": "truecolor"}, "48;2;6;25;11"),
        ("\x1b]11;rgb:nonsense\x07", {"COLORFGBG": "0;default;15"}, "48;5;194"),
        ("", {"COLORFGBG": "default;default"}, None),
    ],
)
def test_tints_suit_the_background_and_are_never_guessed(monkeypatch, report, environment, added):
    monkeypatch.setattr(tints, "_reported", None)
    tints.take_report(report)
    found = tints_for(tints._reported, environment)
    assert (found["+"].line if found else None) == added
