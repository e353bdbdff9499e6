import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_core.messages.tasks import Grant
from teatro_core.messages.tools import Excerpt, SecretUse
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_lib.secrets.engine import PlaceholderError, RedactionEngine
from teatro_lib.secrets.vault import Vault
from tests.lib.secrets.samples import generate, masked, private_key, restored, token

VARIABLE, ENTRY = generate('<a6>"\\é<a6>'), generate("<a12>")
KEY = private_key(size=100)
PIECES = [
    *("[REDACTED:", "text:", "secret-1", "secret-2", "entry", "]", "[REDACTED:secret-1]", "[REDACTED:entry]"),
    *("\n", " ", '"', "\\", "\\n", "=", "PASSWORD=", "password: ", "x://u:", "@", "AKIA" + "A" * 16, "ID-12"),
    *(token(1), token(2), VARIABLE, ENTRY, json.dumps(VARIABLE), "\n".join(KEY), *KEY),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=14).map("".join)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    home = Home(str(tmp_path_factory.mktemp("home")))
    Vault(home).add("entry", ENTRY)
    grant = Grant(
        environment={b"A_TOKEN": VARIABLE.encode()},
        credentials={},
        provider_keys=(),
        redact_patterns=(r"ID-\d+.?", r"D:secret"),
    )
    return lambda: RedactionEngine(home, durable=False).scope(grant, "/project", "/project")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(texts, min_size=1, max_size=3))
def test_restoring_undoes_redacting(fresh, inputs):
    scope = fresh()
    shown = [scope.redact(text) for text in inputs]
    assert [restored(scope, text) for text in shown] == inputs
    assert not any(secret in text for text in shown for secret in (token(1), VARIABLE, ENTRY))


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(texts)
def test_scrubbing_twice_is_scrubbing_once(fresh, text):
    scope = fresh()
    once = scope.scrub(text)
    assert scope.scrub(once) == once
    assert not any(secret in once for secret in (token(1), VARIABLE, ENTRY))


def test_scrub_leaves_placeholders_alone_and_masks_what_was_learned_since(start):
    scope = start(patterns=["REDACTED", r"secret-\d"])
    earlier = scope.redact(f"A_TOKEN={token()} {ENTRY}") + " [REDACTED:unknown]"
    scope.learn({b"B_TOKEN": ENTRY.encode()})
    assert scope.scrub(earlier) == "A_TOKEN=[REDACTED:secret-1] [REDACTED:secret-2] [REDACTED:unknown]"


def test_a_secret_that_crosses_a_cut_is_wholly_replaced(scope):
    data = f"one {token()} two".encode()
    for cut in range(5, 44):
        assert (
            masked(scope.render((Excerpt(data=data, end=cut), Excerpt(data=b"|"), Excerpt(data=data, start=cut))))
            == "one #|# two"
        )


def test_a_secret_in_a_later_margin_is_masked_in_an_earlier_excerpt(scope):
    assert (
        masked(scope.render((Excerpt(data=ENTRY.encode()), Excerpt(data=f"PASSWORD={ENTRY}".encode(), end=0)))) == "#"
    )


def test_lines_keep_their_true_numbers_after_a_multiline_secret(scope):
    data = "\n".join(["one", *KEY, "seven\u2028same\r", "", "nine\n"]).encode()
    assert masked(scope.render((Excerpt(data=data, first_line=1),))) == "1|one\n2|#\n7|seven\u2028same\r\n8|\n9|nine\n"
    inside = data.index(KEY[2].encode())
    assert masked(scope.render((Excerpt(data=data, start=inside, first_line=4),))).startswith("4|#\n7|seven")


def test_a_long_line_is_cut_after_redacting_and_says_how_much(scope):
    data = f"{'a ' * 10}{token()}{'.' * 1_500_000}\nshort".encode()
    assert masked(scope.render((Excerpt(data=data, first_line=1, longest_line=25),))) == (
        f"1|{'a ' * 10}# [1,500,000 more characters cut]\n2|short"
    )


def test_output_is_always_valid_unicode(scope):
    assert scope.render((Excerpt(data="aé".encode() + b"\xff", end=2), Excerpt(data=b"\xed\xa0\x80"))).startswith(
        "a\ufffd\ufffd"
    )
    assert set(scope.redact("\ud83d") + scope.scrub("\udc00")) == {"\ufffd"}


def test_placeholders_and_what_was_found_survive_a_restart(start):
    shown = start({"A_TOKEN": VARIABLE}).redact(f"PASSWORD={ENTRY} {VARIABLE} [REDACTED:secret-9]")
    later = start({"A_TOKEN": VARIABLE})
    assert restored(later, shown) == f"PASSWORD={ENTRY} {VARIABLE} [REDACTED:secret-9]"
    assert later.redact(f"{VARIABLE} {ENTRY}") == "[REDACTED:secret-2] [REDACTED:secret-1]"
    with pytest.raises(PlaceholderError, match="no longer known"):
        restored(start(), shown)


def test_nothing_is_written_while_there_is_no_secret(start, secrets_home):
    assert start({"A_TOKEN": VARIABLE}, [token()]).redact("hello") == "hello"
    assert not os.path.exists(secrets_home.path)


def test_input_that_looks_like_a_placeholder_stays_text(scope):
    assert scope.redact(f"{token()} [REDACTED:secret-1]") == "[REDACTED:secret-2] [REDACTED:secret-1]"
    assert scope.redact("[REDACTED:secret-2]") == "[REDACTED:text:secret-2]"
    arguments = json.dumps("[REDACTED:secret-1] [REDACTED:text:secret-2] [REDACTED:text:new]")
    assert scope.uses(arguments) == ()
    assert json.loads(scope.restore(arguments)) == "[REDACTED:secret-1] [REDACTED:secret-2] [REDACTED:new]"


def test_an_unknown_placeholder_is_refused_with_the_way_to_write_it(scope):
    for method in (scope.uses, scope.restore):
        with pytest.raises(PlaceholderError, match=r"\[REDACTED:text:secret-5\]"):
            method('{"content": "[REDACTED:secret-5]"}')


@pytest.mark.parametrize("spelled", [r"\u005bREDACTED:secret-1]", r"[REDACTED:secret-\u0031]"])
def test_a_placeholder_behind_escapes_is_not_restored(scope, spelled):
    scope.redact(token())
    assert scope.uses(f'"{spelled}"') == ()
    assert json.loads(scope.restore(f'["{spelled}", "[REDACTED:secret-1]"]')) == ["[REDACTED:secret-1]", token()]


def test_a_use_says_where_its_secret_came_from(start):
    here = start({"A_TOKEN": token(1), "B_TOKEN": token(2)})
    start(project="/other").redact(token(3))
    here.render((Excerpt(data=token(4).encode(), source="/project-two/a"),))
    here.render((Excerpt(data=f"{token(2)} {token(5)}".encode(), source="/project/a"),))
    shown = [here.redact(token(seed)) for seed in range(1, 7)]
    assert [(use.kind, use.sources) for use in here.uses(json.dumps(shown))] == [
        ("elsewhere", ()),
        ("project", ("/project/a",)),
        ("elsewhere", ()),
        ("elsewhere", ("/project-two/a",)),
        ("project", ("/project/a",)),
        ("project", ()),
    ]


def test_an_old_placeholder_is_guarded_as_the_vault_entry_that_its_value_became(scope, secrets_home):
    shown = scope.redact(token())
    Vault(secrets_home).add("github", token())
    assert scope.uses(json.dumps(shown)) == (SecretUse(label="github", kind="vault"),)


def test_a_damaged_map_fails_closed(start, secrets_home):
    start().redact(token())
    Path(secrets_home.file("secrets.db")).write_bytes(b"not a database" * 100)
    with pytest.raises(TeatroError, match=r"secrets\.db"):
        start()


def test_a_map_from_a_newer_version_is_refused(start, secrets_home):
    start().redact(token())
    with closing(sqlite3.connect(secrets_home.file("secrets.db"))) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(TeatroError, match="newer Teatro"):
        start()


@pytest.mark.parametrize("loss", ["removed", "put back from a backup"])
def test_an_old_placeholder_never_names_another_secret(start, secrets_home, loss):
    path = Path(secrets_home.file("secrets.db"))
    start().redact(token(1))
    backup, shown = path.read_bytes(), start().redact(token(2))
    path.unlink()
    if loss != "removed":
        path.write_bytes(backup)
    later = start()
    assert shown not in later.redact(f"{token(3)} {token(4)}")
    with pytest.raises(PlaceholderError):
        restored(later, shown)
