"""Edits that would look like a success and leave a damaged file."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_actors.executor.tool import ToolError
from tests.support.fuzzing import quick


def patch(*lines):
    return "*** Begin Patch\n*** Update File: a\n" + "\n".join(lines) + "\n*** End Patch"


def test_no_tool_puts_utf8_into_a_file_in_another_encoding(tools):
    before = tools.put("a", "/* 速度 */\nint v;\n".encode("gbk")).read_bytes()  # Two of these bytes are valid UTF-8.
    seen = before.decode(errors="replace")
    read = tools.call("read_file", path="a")
    substitutions = [{"find": "int v;", "replace": "int v; /* 速度 */"}]
    refusals = [
        tools.refusal("edit_file", path="a", edits=substitutions),
        tools.refusal("apply_patch", patch=patch("-int v;", "+int v; /* 速度 */")),
        tools.refusal("write_file", path="a", content=seen + "/* 速度 */\n"),
        tools.refusal("scaffold_file", path="b", template="a", substitutions=substitutions),
    ]
    assert all("not UTF-8" in refusal and "iconv" in refusal for refusal in refusals) and "not UTF-8" in read
    assert tools.get("a") == before and not (tools.project / "b").exists()
    tools.edit("a", "int v;", "long v;")
    assert tools.get("a") == "/* 速度 */\nlong v;\n".encode("gbk")


@pytest.mark.parametrize(
    ("content", "codec", "find", "replacement"),
    [
        ('path = "表"\n', "shift_jis", "\\", "/"),
        ('"ア" + A\n"イ"\n', "shift_jis", "A", "C"),
        ('"表"\n', "shift_jis", "\ufffd", ""),
        ('"功"\n', "big5", "\\", "\\\\"),
        ('"€ ß" 0\n', "gb18030", "0", "1"),
    ],
)
def test_the_ascii_half_of_a_character_is_never_edited(tools, content, codec, find, replacement):
    tools.put("a", content.encode(codec))
    edits = [{"find": find, "replace": replacement, "all": True}]
    assert "not UTF-8" in tools.refusal("edit_file", path="a", edits=edits)
    assert tools.get("a") == content.encode(codec)


def test_code_in_another_encoding_is_not_moved_into_a_utf8_file(tools):
    tools.put("a.py", "# coding: latin-1\n\n\ndef f():\n    return 1  # café\n".encode("latin-1"))
    tools.put("b.py", "NAME = 'é'\n")
    assert "UTF-8" in tools.refusal("refactor", action="move", symbol="f", path="a.py", to="b.py")
    assert tools.get("b.py").decode() == "NAME = 'é'\n"


@quick(150)
@given(
    st.sampled_from(["shift_jis", "gbk", "gb18030", "big5"]),
    st.text("表功能速度一A\\0 \n", min_size=1, max_size=8),
    st.text("A\\0@ \n", min_size=1, max_size=2),
    st.text("B\\1 ", max_size=2),
)
def test_an_ascii_edit_gives_what_it_would_in_the_real_encoding_or_is_refused(shared_tools, codec, text, find, new):
    text += "\n能"
    shared_tools.put("a", text.encode(codec))
    with suppress(ToolError):
        if "whitespace" in shared_tools.edit("a", find, new, all=True):
            return
        text = text.replace(find, new)
    assert shared_tools.get("a") == text.encode(codec)


@pytest.mark.parametrize(
    ("content", "old", "new"),
    [
        ("if a:\n    one()\ntwo()\n", ["  one()", "  two()"], ["  one()", "  three()"]),
        ("a:\n  b: 1\n  c: 2\n", ["b: 1", "    c: 2"], ["b: 1", "    c: 2", "    d: 3"]),
        ("if a:\n\tone()\ntwo()\n", ["one()", "    two()"], ["one()", "    three()"]),
        ("one()\n", ["    one()"], ["if a:", "    one()"]),
    ],
)
def test_a_loose_match_that_would_move_a_line_between_blocks_is_refused(tools, content, old, new):
    tools.put("a", content)
    hunk = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    for refusal in (
        tools.failed_edit("a", "\n".join(old), "\n".join(new)),
        tools.refusal("apply_patch", patch=patch(*hunk)),
    ):
        assert "nested differently" in refusal and "1|" in refusal
    assert tools.get("a") == content.encode()
