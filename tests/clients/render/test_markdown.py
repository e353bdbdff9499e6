import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from teatro.render.markdown import PENDING_ROWS, MarkdownStream


def render(text, width=40, colour=False):
    stream = MarkdownStream(lambda: width, colour)
    return stream.feed(text) + stream.finish()


def unstyled(text):
    return re.sub(r"\x1b\[[\d;]+m", "", text)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("\ufeff# Title\r\n\r\n\r\n*a* **b** `c`\r\n", "# Title\n\na b c\n"),
        ("7. a\n   - b\n     - c\n9. d", "7. a\n   • b\n     • c\n9. d\n"),
        ("1. a\n  - b", "1. a\n   • b\n"),
        ("- " + "word " * 9, "• " + "word " * 6 + "word\n  word word\n"),
        ("> a\n>\n> - b\n\nc", "│ a\n│\n│ • b\n\nc\n"),
        ("[docs](http://a.test/é) <http://b.test>", "docs (http://a.test/é) http://b.test\n"),
        ("<div>\nList<T> in __init__.py\n</div>", "<div>\nList<T> in __init__.py\n</div>\n"),
        ("* * *", "─" * 40 + "\n"),
        ("42.", "42.\n"),
        ("a\rb\r", "a\nb\n"),
        ("- a\n\n      rm *a*", "• a\n\nrm *a*\n"),
        ("漢" * 25, "漢" * 20 + "\n" + "漢" * 5 + "\n"),
        ("|a|n|\n|-|-:|\n|漢字|10|\n|x\\|y|2|", "a      n\n────  ──\n漢字  10\nx|y    2\n"),
        ("a|b\n-|-\n1|2|3", "a  b\n─  ─────\n1  2 | 3\n"),
        ("````\n```\n````\n*a*", "````\n```\n````\na\n"),
    ],
)
def test_blocks(source, shown):
    assert render(source) == shown


@pytest.mark.parametrize(
    "code",
    [
        "src/*.ts and lib/*.ts",
        "*.py and test_*",
        "**/node_modules/** and src/**/*.js",
        "a*b*c is 2**10 or 3**2",
        "_private_ and __all__",
        r"\\host\.git and \d+\.\(x\)",
    ],
)
def test_code_and_names_keep_their_signs(code):
    assert render(code, width=80) == code + "\n"


def test_emphasis_around_words_is_still_emphasis():
    source = r"**.env**, (*so*) **yes**/**no** **Note:**see ***all*** _two words_ 是**点**的 \*a\*"
    assert render(source, width=80) == ".env, (so) yes/no Note:see all two words 是点的 *a*\n"


def test_a_table_too_wide_for_columns_becomes_records():
    assert render("a|b\n-|-\nfirst value|second value", width=16) == "a: first value\nb: second value\n"


@pytest.mark.parametrize("length", [30, 3000])
def test_code_in_a_list_copies_as_written(length):
    code = ["if true; then", "\techo " + "*a* " * length + "end", "", "fi"]
    source = "1. Run:\n   ```sh\n" + "".join(f"   {line}\n" for line in code) + "   ```\n2. Done"
    assert unstyled(render(source, colour=True)).split("\n") == ["1. Run:", "", *code, "", "2. Done", ""]


def test_a_code_block_has_one_blank_row_in_place_of_each_fence():
    assert unstyled(render("```\na\n```\n\nb\n\n```py\nc\n```\n```py\nd\n```", colour=True)) == "a\n\nb\n\nc\n\nd\n"
    assert render("```unheard-of\na\n```", colour=True) == "\x1b[36ma\x1b[0m\n"


def test_code_is_final_line_by_line_and_strings_span_lines():
    stream = MarkdownStream(lambda: 40, True)
    stream.feed('```python\nx = """\n')
    assert stream.feed("pass\n") == "\x1b[32mpass\x1b[0m\n"
    stream.feed('"""\n')
    assert stream.feed("pass\n") == "\x1b[35mpass\x1b[0m\n"


@pytest.mark.parametrize(
    ("head", "unit"), [("", "word "), ("", "line\n"), ("", "- item\n"), ("a|b\n-|-\n", "c|d\n"), ("```\n", "x\n")]
)
def test_a_huge_block_is_not_held_back(head, unit):
    stream = MarkdownStream(lambda: 40, False)
    assert len(stream.feed(head + unit * 5000)) > 3 * len(stream.finish())


PARTS = [
    *["\n", "\n", "\n\n", "\r\n", " ", "  ", "\t", "word", "漢字", "- ", "1. ", "> ", "# ", "---", "*", "**", "~~"],
    *["`", "```", "```py\n", '"""', "|", "a|b\n-|-\n", "[a](", ")", "![", "<b>", "\\", "long " * 900],
    *["\x1b[2J", "\x9b", "\x07", "\r", "&#27;", "&#13;", "&#10;", "&#x9b;"],
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join), st.lists(st.integers(0, 100), max_size=8))
def test_any_chunking_gives_the_same_safe_text(source, percents):
    cuts = [0, *sorted(len(source) * percent // 100 for percent in percents)]
    stream = MarkdownStream(lambda: 40, True)
    shown = previews = ""
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        shown += stream.feed(source[start:end])
        rows = [unstyled(row) for row in stream.pending()]
        assert len(rows) <= PENDING_ROWS
        assert all(cell_len(row) <= 40 and "\n" not in row for row in rows)
        previews += "".join(rows)
    shown += stream.finish()
    assert shown == render(source, colour=True)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", unstyled(shown) + previews)
