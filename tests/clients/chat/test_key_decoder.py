import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro.chat.editor import Editor
from teatro.chat.key_decoder import KeyDecoder
from teatro.chat.keyboard import name_of

KEYS = {
    "newline": ["\n", "\x1b\r", "\x1b[13;2u", "\x1b[27;2;13~", "\x1b[13;130u", "\x1b[13;2:1u", "\x1bOM", "\x1b[13;5u"],
    "enter": ["\r", "\x1b[13u", "\x1b[57414u", "\x1b[13;129u"],
    "s-tab": ["\x1b[Z", "\x1b[9;2u", "\x1b[27;2;9~"],
    "c-c": ["\x03", "\x1b[99;5u", "\x1b[99;69u", "\x1b[27;5;99~", "\x1b[1089::99;5u"],
    "escape": ["\x1b[27u"],
    "alt-b": ["\x1bb", "\x1b[98;3u"],
    "up": ["\x1b[A", "\x1bOA", "\x1b[1;129A", "\x1b[57419u"],
    "c-left": ["\x1b[1;5D", "\x1b[1;133D"],
    "7": ["\x1b[57406;129u"],
    "A": ["\x1b[97:65;2u", "\x1b[27;2;65~"],
    "paste": ["\x1b[200~one\r\x1b[Atwo\x1b[201~"],
}
NO_KEYS = [
    *("\x1b[I", "\x1b[?62;4c", "\x1b[12;40R", "\x1b[<0;3;4M", "\x1b[M !!", "\x1b[99~", "\x1b[97;9u", "\x1b[57441;2u"),
    *("\x1b]11;rgb:00/00/00\x1b\\", "\x1b]0;title\x07", "\x1bP>|name\x1b\\", "\x1b[9999999u", "\x1b[97;1:3u", "\x1bOz"),
]
NAMES = {sequence: name for name, sequences in KEYS.items() for sequence in sequences}


def names(decoded):
    return [name_of(each) for each in decoded if not isinstance(each, str)]


def test_each_encoding_of_a_key_has_its_name():
    assert {sequence: names(KeyDecoder().feed(sequence)) for sequence in NAMES} == {s: [n] for s, n in NAMES.items()}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*NAMES, *NO_KEYS, "x", "字"]), max_size=8), st.integers(1, 9))
def test_only_keys_come_out_however_the_input_is_cut(parts, size):
    text, decoder = "".join(parts), KeyDecoder()
    decoded = [each for start in range(0, len(text), size) for each in decoder.feed(text[start : start + size])]
    assert names(decoded + decoder.flush()) == [NAMES.get(part, part) for part in parts if part not in NO_KEYS]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("\x1b[]O;:0123u~MP\\\x07a", max_size=20))
def test_any_input_leaves_the_decoder_ready(text):
    decoder = KeyDecoder()
    decoder.feed(text)
    decoder.flush()
    assert names(decoder.feed("x")) == ["x"]


@pytest.mark.parametrize(("text", "expected"), [("\x1b", ["escape"]), ("\x1b\x1b", ["escape"] * 2), ("\x1b[1;", [])])
def test_a_sequence_that_never_ends(text, expected):
    decoder = KeyDecoder()
    assert decoder.feed(text) == [] and names(decoder.flush()) == expected


@pytest.mark.parametrize(
    ("vi", "typed", "expected"),
    [
        (False, "a\x1bq\x1b[15~\x1b[24;2~\x1b[2;5~\x1b[[Ab", "ab"),
        (False, "one two\x1b[127;5u", "one "),
        (True, "one two three\x1b0wdwA!", "one three!"),
        (True, "one two\x1bbcwsix\x1b0x", "ne six"),
        (True, "one\x1bd\x1bf\x1bx", "on"),
    ],
)
def test_keys_edit_the_text_and_unused_ones_type_nothing(vi, typed, expected):
    editor = Editor()
    editor.use_vi(vi)
    for stroke in KeyDecoder().feed(typed):
        if not isinstance(stroke, str):
            editor.press(stroke)
    assert editor.text == expected
