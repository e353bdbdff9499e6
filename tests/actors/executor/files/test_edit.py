import asyncio
import codecs
import os
import re
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.files import replaced
from tests.actors.executor.files.desk import Desk, visible

ENCODINGS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "latin-1"),
]


def test_an_edit_sent_with_line_feeds_keeps_a_crlf_file_crlf(desk):
    desk.put("a", b"one\r\ntwo\r\nthree\nfour")
    desk.edit("a", "one\ntwo", "one\nhalf\n2")
    desk.edit("a", "four", "4\n5")
    assert desk.get("a") == b"one\r\nhalf\r\n2\r\nthree\n4\n5"


@pytest.mark.parametrize(("mark", "codec"), ENCODINGS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_way_to_write_keeps_mark_encoding_and_endings(desk, mark, codec, ending):
    def saved(text):
        return mark + text.replace("\n", ending).encode(codec)

    desk.put("a", saved("first\ncafé = 1\n"))
    seen = "caf\ufffd" if codec == "latin-1" else "café"
    note, _, lines = desk.call("read_file", path="a").replace("\r", "").partition("1|")
    assert lines == f"first\n2|{seen} = 1\n"
    assert "not UTF-8" in note if codec == "latin-1" else not note
    desk.edit("a", f"first\n{seen} = 1", f"1st\n{seen} = 2")
    assert desk.get("a") == saved("1st\ncafé = 2\n")
    desk.call("apply_patch", patch=f"--- a\n+++ a\n@@ -1,2 +1,2 @@\n-1st\n+top\n {seen} = 2\n")
    assert desk.get("a") == saved("top\ncafé = 2\n")
    desk.call("write_file", path="a", content=f"{seen} = 3\nend\n")
    assert desk.get("a") == saved("café = 3\nend\n")


@pytest.mark.parametrize("replacement", ["na\ufffdve", "naïve"])
def test_a_legacy_file_never_gets_a_stand_in_or_a_second_encoding(desk, replacement):
    desk.put("a", b"caf\xe9\nplain\n")
    assert "not UTF-8" in desk.failed_edit("a", "plain", replacement)
    assert desk.get("a") == b"caf\xe9\nplain\n"


def test_spaces_match_tabs_and_the_file_keeps_its_tabs(desk):
    desk.put("a.go", "func f() {\n\tif x {\n\t\tone()\n\t}\n}\n")
    new = "    if x {\n        for {\n            two()\n        }\n    }"
    assert "whitespace ignored" in desk.edit("a.go", "    if x {\n        one()\n    }", new)
    assert desk.get("a.go") == b"func f() {\n\tif x {\n\t\tfor {\n\t\t\ttwo()\n\t\t}\n\t}\n}\n"


def test_a_block_sent_without_its_indentation_gets_it_back(desk):
    desk.put("a.py", "def f():\n    a()\n    b()\n")
    desk.edit("a.py", "a()\nb()", "if c:\n    a()\nb()")
    assert desk.get("a.py") == b"def f():\n    if c:\n        a()\n    b()\n"


def test_a_similar_block_is_shown_but_never_changed(desk):
    desk.put("a", "".join(f"filler {n}\n" for n in range(50)) + "total = price * 3\nreturn total\n")
    desk.edit("a", "price * 3", "price * 4")
    assert "51|total = price * 4" in desk.failed_edit("a", "total = price * 3\nreturn total", "return 0")
    assert desk.get("a").endswith(b"price * 4\nreturn total\n")


def test_an_ambiguous_edit_is_refused_and_all_replaces_in_one_pass(desk):
    desk.put("a", "x\ny\nx\n")
    assert "lines 1, 3" in desk.failed_edit("a", "x", "xx")
    desk.edit("a", "x", "xx", all=True)
    assert desk.get("a") == b"xx\ny\nxx\n"


def test_a_miss_caused_by_bare_carriage_returns_says_so(desk):
    desk.put("a", "one\rtwo\r")
    assert "carriage return" in desk.failed_edit("a", "one\ntwo", "x")


def test_edits_apply_all_or_none(desk):
    desk.put("a", "one\n")
    edits = [{"find": "one", "replace": "two"}, {"find": "three", "replace": "four"}]
    assert "Edit 2" in desk.refusal("edit_file", path="a", edits=edits)
    assert desk.get("a") == b"one\n"


def test_links_and_metadata_survive_an_edit(desk):
    real, single = desk.put("real", "one\n"), desk.put("single", "one\n")
    os.link(real, desk.project / "twin")
    os.symlink("single", desk.project / "alias")
    if os.getuid() == 0:
        os.chown(single, 12, 34)
    single.chmod(0o2750)
    os.utime(single, (1, 1))
    before = single.stat()
    desk.edit("real", "one", "2")
    desk.edit("alias", "one", "2")
    after = single.stat()
    assert (desk.get("twin"), desk.get("single"), os.readlink(desk.project / "alias")) == (b"2\n", b"2\n", "single")
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > 1
    assert sorted(os.listdir(desk.project)) == ["alias", "real", "single", "twin"]


def test_extended_attributes_survive_an_edit(desk):
    path = desk.put("a", "one\n")
    try:
        os.setxattr(path, "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("extended attributes cannot be set here")
    desk.edit("a", "one", "two")
    assert os.getxattr(path, "user.note") == b"kept"


def test_only_a_change_of_content_makes_a_read_stale(desk):
    desk.put("a", "one\n")
    desk.call("read_file", path="a")
    os.utime(desk.put("a", "one\n"), (1, 1))
    assert "changed since" not in desk.edit("a", "one", "two")
    desk.call("write_file", path="a", content="three\n")
    desk.put("a", "three\ntheirs\n")
    assert "changed since" in desk.refusal("write_file", path="a", content="four\n")
    assert "changed since" in desk.edit("a", "three", "four")
    assert "more than you have read" in desk.refusal("write_file", path="a", content="five\n")
    assert desk.get("a") == b"four\ntheirs\n"


def test_parallel_edits_from_many_sessions_all_land(desk):
    desk.put("a", "".join(f"<{n}>\n" for n in range(20)) + "filler\n" * 2000)

    async def edit_all():
        calls = [{"path": "a", "edits": [{"find": f"<{n}>", "replace": f"({n})"}]} for n in range(20)]
        await asyncio.gather(*(Desk(desk.root).start("edit_file", call) for call in calls))

    asyncio.run(edit_all())
    assert desk.get("a").startswith("".join(f"({n})\n" for n in range(20)).encode())


def test_a_file_is_replaced_only_once_seen_in_full_and_its_bytes_are_kept(desk):
    old = desk.put("a", "line\n" * 2500).read_bytes()
    assert "have not read" in desk.refusal("write_file", path="a", content="new")
    assert "offset=2001" in desk.call("read_file", path="a")
    assert "more than you have read" in desk.refusal("write_file", path="a", content="new")
    desk.call("read_file", path="a", offset=2001)
    (handle,) = re.findall(r"file-\w+", desk.call("write_file", path="a", content="new"))
    assert (desk.get("a"), replaced.load(desk.workspace, handle)) == (b"new", old)
    (kept,) = desk.root.glob("home/projects/*/replaced/*")
    assert (stat.S_IMODE(kept.stat().st_mode), stat.S_IMODE(kept.parent.stat().st_mode)) == (0o600, 0o700)
    assert replaced.load(desk.workspace, "file-/../" + handle) is None


def test_endings_in_written_content_are_taken_as_meant(desk):
    desk.call("write_file", path="a", content="one\ntwo\n")
    desk.call("write_file", path="a", content="one\r\ntwo\r\n")
    assert desk.get("a") == b"one\r\ntwo\r\n"


def test_kept_content_is_bounded_and_absent_in_memory_mode(desk, monkeypatch):
    forgetful = Desk(desk.root, memory=True)
    desk.put("a", "one")
    assert "recall" not in forgetful.call("delete_file", path="a")
    assert not (desk.root / "home").exists()
    monkeypatch.setattr(replaced, "MAX_BYTES", 25)
    handles = [replaced.keep(desk.workspace, [b"0123456789"])[0] for _ in range(5)]
    assert sum(replaced.load(desk.workspace, handle) is not None for handle in handles) == 2
    assert replaced.load(desk.workspace, handles[-1])


def test_a_preview_names_the_real_path_behind_a_link_even_when_it_fails(desk):
    (desk.root / "outside").mkdir()
    (desk.root / "outside/a").write_text("private words\n")
    os.symlink("../outside", desk.project / "link")
    created = desk.preview("write_file", path="link/new/b", content="x")
    assert created.intent.writes == (str(desk.root / "outside/new/b"),)
    failed = desk.preview("edit_file", path="link/a", edits=[{"find": "private thing", "replace": ""}])
    assert "private words" in visible(failed.failure)
    assert failed.intent.writes == (str(desk.root / "outside/a"),)
    assert os.listdir(desk.root / "outside") == ["a"]


def test_the_digest_follows_the_content(desk):
    def intent(content):
        desk.put("a", content)
        return desk.preview("edit_file", path="a", edits=[{"find": "one", "replace": "two"}]).intent

    assert intent("one\n") == intent("one\n") != intent("one\nmore\n")


LINES = st.lists(st.tuples(st.text("ab \té\u2028", max_size=4), st.sampled_from(["\n", "\r\n"])), max_size=6)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(LINES, LINES, st.text("ab \n\t", max_size=8), st.sampled_from(ENCODINGS))
def test_an_edit_keeps_every_byte_around_it(shared_desk, above, below, replacement, encoding):
    mark, codec = encoding
    head, tail = ("".join(map("".join, lines)).encode(codec, "replace") for lines in (above, below))
    shared_desk.put("a", mark + head + "X\r\nY".encode(codec) + tail)
    shared_desk.edit("a", "X\nY", replacement)
    after = shared_desk.get("a")
    assert after.startswith(mark + head) and after.endswith(tail)
    assert after[len(mark + head) : len(after) - len(tail)].decode(codec).replace("\r\n", "\n") == replacement
