import json
import re

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from teatro_core.runtime.errors import UsageError
from teatro_core.util.json_document import parse_document
from teatro_core.util.jsonc import parse, rewrite
from tests.support.fuzzing import quick

names = st.sampled_from(["a", "b", "c.d", "// no", 'q"', "é"])
leaves = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from(["", "x,", "/* no */", "}", "\\", "\u2028"])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=8)
documents = st.dictionaries(names, values, max_size=4)


def written_by_hand(value, random, comments):
    """JSON with comments between any two tokens, and some trailing commas."""

    def gap():
        kind = random.choice(["", "", " ", "\n  ", "\r\n", "// note{} ,]\n", '/* note{} " */'])
        if "note" in kind:
            comments.append(f"note{len(comments)} ")
            return kind.replace("note{} ", comments[-1])
        return kind

    if isinstance(value, dict):
        parts = [f"{json.dumps(k)}{gap()}:{written_by_hand(v, random, comments)}" for k, v in value.items()]
    elif isinstance(value, list):
        parts = [written_by_hand(item, random, comments) for item in value]
    else:
        return gap() + json.dumps(value) + gap()
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    trailing = "," if parts and random.random() < 0.5 else ""
    return gap() + opening + ",".join(gap() + part for part in parts) + trailing + gap() + closing + gap()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(documents, documents, st.randoms(use_true_random=True))
def test_any_rewrite_gives_the_wanted_document_and_keeps_every_comment(old, new, random):
    comments = []
    text = written_by_hand(old, random, comments)
    assert parse(text, "file") == old
    assert rewrite(text, old) == text
    changed = rewrite(text, new)
    assert json.dumps(parse(changed, "file"), sort_keys=True) == json.dumps(new, sort_keys=True)
    assert sorted(re.findall(r"note\d+ ", changed)) == sorted(comments)


TOKENS = [
    *(
        "{",
        "}",
        "[",
        "]",
        ":",
        ",",
        "a:",
        '"a":',
        "'b':",
        "\\u0061:",
        "é:",
        "1",
        "-",
        ".5",
        "0x1F",
        "1e999",
        "NaN",
        "9" * 5000,
    ),
    *(
        "null",
        '"x"',
        '"\\ud83d"',
        "'\\\n'",
        '"',
        "//",
        "/*",
        "*/",
        "/",
        "\n",
        "\r",
        " ",
        "\u2028",
        "\xa0",
        "\ufeff",
        "\x85",
        "\0",
    ),
]


@quick(250)
@example("", "", "9" * 5000, "")
@given(*[st.lists(st.sampled_from(TOKENS), max_size=3).map("".join)] * 4)
def test_any_text_is_refused_by_name_or_can_be_read_and_edited(before, inside, value, after):
    for text in (
        f"{before}{{k:1}}",
        f"{{{inside}k:1}}",
        f"{{k:{value}}}",
        f"{{k:[1{inside}]}}",
        f"{{}}{after}",
        f'{{"k":1{after}}}',
    ):
        try:
            document = parse_document(text, "file")
        except UsageError as error:
            assert str(error).startswith("file")
        else:
            assert repr(document) == repr(parse(text, "file"))
            assert repr(parse(rewrite(text, document | {"new": 1}), "file")) == repr(document | {"new": 1})
            msgspec.json.encode(document)


def test_an_edit_leaves_the_other_lines_as_they_were():
    text = '\ufeff{\r\n\t"deny": [\r\n\t\t"a", // why\r\n\t\t"b"\r\n\t],\r\n\tlean: true // mine\r\n}\r\n'
    assert rewrite(text, {"deny": ["a"], "lean": True, "new": 1}) == (
        '\ufeff{\r\n\t"deny": [\r\n\t\t"a" // why\r\n\t],\r\n\tlean: true, // mine\r\n\t"new": 1\r\n}\r\n'
    )


@pytest.mark.parametrize("text", ["", "\ufeff", " \n", "// nothing yet"])
def test_a_file_with_no_object_is_empty_and_can_be_edited(text):
    assert parse(text, "file") == {}
    assert parse(rewrite(text, {"a": 1}), "file") == {"a": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1\n"b": 2}', "file, line 3: this is not valid JSON"),
        ('{"deny": [],\n"deny": ["x"]}', "file, line 2: 'deny' is set twice"),
        ("[]", "must hold one object"),
        ('{"a":' * 5000, "nested more than 32"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
        ("/* open", "not valid JSON"),
        ("{} {}", "not valid JSON"),
    ],
    ids=["comma", "twice", "array", "deep", "deep-and-whole", "comment", "two"],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(UsageError, match=message):
        parse_document(text, "file")
