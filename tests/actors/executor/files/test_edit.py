import asyncio
import codecs
import os
import re
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.files import replaced
from tests.actors.executor.files.file_tools import FileTools, visible

ENCODINGS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "latin-1"),
]


def test_an_edit_sent_with_line_feeds_keeps_a_crlf_file_crlf(tools):
    tools.put("a", b"one\r\ntwo\r\nthree\nfour")
    tools.edit("a", "one\ntwo", "one\nhalf\n2")
    tools.edit("a", "four", "4\n5")
    assert tools.get("a") == b"one\r\nhalf\r\n2\r\nthree\n4\n5"


@pytest.mark.parametrize(("mark", "codec"), ENCODINGS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_way_to_write_keeps_mark_encoding_and_endings(tools, mark, codec, ending):
    def saved(text):
        return mark + text.replace("\n", ending).encode(codec)

    tools.put("a", saved("first\ncafé = 1\n"))
    seen = "caf\ufffd" if codec == "latin-1" else "café"
    note, _, lines = tools.call("read_file", path="a").replace("\r", "").partition("1|")
    assert lines == f"first\n2|{seen} = 1\n"
    assert "not UTF-8" in note if codec == "latin-1" else not note
    tools.edit("a", f"first\n{seen} = 1", f"1st\n{seen} = 2")
    assert tools.get("a") == saved("1st\ncafé = 2\n")
    tools.call("apply_patch", patch=f"--- a\n+++ a\n@@ -1,2 +1,2 @@\n-1st\n+top\n {seen} = 2\n")
    assert tools.get("a") == saved("top\ncafé = 2\n")
    tools.call("write_file", path="a", content=f"{seen} = 3\nend\n")
    assert tools.get("a") == saved("café = 3\nend\n")


@pytest.mark.parametrize("replacement", ["na\ufffdve", "naïve"])
def test_a_legacy_file_never_gets_a_stand_in_or_a_second_encoding(tools, replacement):
    tools.put("a", b"caf\xe9\nplain\n")
    assert "not UTF-8" in tools.failed_edit("a", "plain", replacement)
    assert tools.get("a") == b"caf\xe9\nplain\n"


def test_spaces_match_tabs_and_the_file_keeps_its_tabs(tools):
    tools.put("a.go", "func f() {\n\tif x {\n\t\tone()\n\t}\n}\n")
    new = "    if x {\n        for {\n            two()\n        }\n    }"
    assert "whitespace ignored" in tools.edit("a.go", "    if x {\n        one()\n    }", new)
    assert tools.get("a.go") == b"func f() {\n\tif x {\n\t\tfor {\n\t\t\ttwo()\n\t\t}\n\t}\n}\n"


def test_a_block_sent_without_its_indentation_gets_it_back(tools):
    tools.put("a.py", "def f():\n    a()\n    b()\n")
    tools.edit("a.py", "a()\nb()", "if c:\n    a()\nb()")
    assert tools.get("a.py") == b"def f():\n    if c:\n        a()\n    b()\n"


def test_a_similar_block_is_shown_but_never_changed(tools):
    tools.put("a", "".join(f"filler {n}\n" for n in range(50)) + "total = price * 3\nreturn total\n")
    tools.edit("a", "price * 3", "price * 4")
    assert "51|total = price * 4" in tools.failed_edit("a", "total = price * 3\nreturn total", "return 0")
    assert tools.get("a").endswith(b"price * 4\nreturn total\n")


def test_an_ambiguous_edit_is_refused_and_all_replaces_in_one_pass(tools):
    tools.put("a", "x\ny\nx\n")
    assert "lines 1, 3" in tools.failed_edit("a", "x", "xx")
    tools.edit("a", "x", "xx", all=True)
    assert tools.get("a") == b"xx\ny\nxx\n"


def test_a_miss_caused_by_bare_carriage_returns_says_so(tools):
    tools.put("a", "one\rtwo\r")
    assert "carriage return" in tools.failed_edit("a", "one\ntwo", "x")


def test_edits_apply_all_or_none(tools):
    tools.put("a", "one\n")
    edits = [{"find": "one", "replace": "two"}, {"find": "three", "replace": "four"}]
    assert "Edit 2" in tools.refusal("edit_file", path="a", edits=edits)
    assert tools.get("a") == b"one\n"


def test_links_and_metadata_survive_an_edit(tools):
    real, single = tools.put("real", "one\n"), tools.put("single", "one\n")
    os.link(real, tools.project / "twin")
    os.symlink("single", tools.project / "alias")
    if os.getuid() == 0:
        os.chown(single, 12, 34)
    single.chmod(0o2750)
    os.utime(single, (1, 1))
    before = single.stat()
    tools.edit("real", "one", "2")
    tools.edit("alias", "one", "2")
    after = single.stat()
    assert (tools.get("twin"), tools.get("single"), os.readlink(tools.project / "alias")) == (b"2\n", b"2\n", "single")
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert after.st_mtime > 1
    assert sorted(os.listdir(tools.project)) == ["alias", "real", "single", "twin"]


def test_extended_attributes_survive_an_edit(tools):
    path = tools.put("a", "one\n")
    try:
        os.setxattr(path, "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("extended attributes cannot be set here")
    tools.edit("a", "one", "two")
    assert os.getxattr(path, "user.note") == b"kept"


def test_only_a_change_of_content_makes_a_read_stale(tools):
    tools.put("a", "one\n")
    tools.call("read_file", path="a")
    os.utime(tools.put("a", "one\n"), (1, 1))
    assert "changed since" not in tools.edit("a", "one", "two")
    tools.call("write_file", path="a", content="three\n")
    tools.put("a", "three\ntheirs\n")
    assert "changed since" in tools.refusal("write_file", path="a", content="four\n")
    assert "changed since" in tools.edit("a", "three", "four")
    assert "more than you have read" in tools.refusal("write_file", path="a", content="five\n")
    assert tools.get("a") == b"four\ntheirs\n"


def test_parallel_edits_from_many_sessions_all_land(tools):
    tools.put("a", "".join(f"<{n}>\n" for n in range(20)) + "filler\n" * 2000)

    async def edit_all():
        calls = [{"path": "a", "edits": [{"find": f"<{n}>", "replace": f"({n})"}]} for n in range(20)]
        await asyncio.gather(*(FileTools(tools.root).start("edit_file", call) for call in calls))

    asyncio.run(edit_all())
    assert tools.get("a").startswith("".join(f"({n})\n" for n in range(20)).encode())


def test_a_file_is_replaced_only_once_seen_in_full_and_its_bytes_are_kept(tools):
    old = tools.put("a", "line\n" * 2500).read_bytes()
    assert "have not read" in tools.refusal("write_file", path="a", content="new")
    assert "offset=2001" in tools.call("read_file", path="a")
    assert "more than you have read" in tools.refusal("write_file", path="a", content="new")
    tools.call("read_file", path="a", offset=2001)
    (handle,) = re.findall(r"file-\w+", tools.call("write_file", path="a", content="new"))
    assert (tools.get("a"), replaced.load(tools.workspace, handle)) == (b"new", old)
    (kept,) = tools.root.glob("home/projects/*/replaced/*")
    assert (stat.S_IMODE(kept.stat().st_mode), stat.S_IMODE(kept.parent.stat().st_mode)) == (0o600, 0o700)
    assert replaced.load(tools.workspace, "file-/../" + handle) is None


def test_endings_in_written_content_are_taken_as_meant(tools):
    tools.call("write_file", path="a", content="one\ntwo\n")
    tools.call("write_file", path="a", content="one\r\ntwo\r\n")
    assert tools.get("a") == b"one\r\ntwo\r\n"


def test_kept_content_is_bounded_and_absent_in_memory_mode(tools, monkeypatch):
    forgetful = FileTools(tools.root, memory=True)
    tools.put("a", "one")
    assert "recall" not in forgetful.call("delete_file", path="a")
    assert not (tools.root / "home").exists()
    monkeypatch.setattr(replaced, "MAX_BYTES", 25)
    handles = [replaced.keep(tools.workspace, [b"0123456789"])[0] for _ in range(5)]
    assert sum(replaced.load(tools.workspace, handle) is not None for handle in handles) == 2
    assert replaced.load(tools.workspace, handles[-1])


def test_a_preview_names_the_real_path_behind_a_link_even_when_it_fails(tools):
    (tools.root / "outside").mkdir()
    (tools.root / "outside/a").write_text("private words\n")
    os.symlink("../outside", tools.project / "link")
    created = tools.preview("write_file", path="link/new/b", content="x")
    assert created.intent.writes == (str(tools.root / "outside/new/b"),)
    failed = tools.preview("edit_file", path="link/a", edits=[{"find": "private thing", "replace": ""}])
    assert "private words" in visible(failed.failure)
    assert failed.intent.writes == (str(tools.root / "outside/a"),)
    assert os.listdir(tools.root / "outside") == ["a"]


def test_the_digest_follows_the_content(tools):
    def intent(content):
        tools.put("a", content)
        return tools.preview("edit_file", path="a", edits=[{"find": "one", "replace": "two"}]).intent

    assert intent("one\n") == intent("one\n") != intent("one\nmore\n")


LINES = st.lists(st.tuples(st.text("ab \té\u2028", max_size=4), st.sampled_from(["\n", "\r\n"])), max_size=6)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(LINES, LINES, st.text("ab \n\t", max_size=8), st.sampled_from(ENCODINGS))
def test_an_edit_keeps_every_byte_around_it(shared_tools, above, below, replacement, encoding):
    mark, codec = encoding
    head, tail = ("".join(map("".join, lines)).encode(codec, "replace") for lines in (above, below))
    shared_tools.put("a", mark + head + "X\r\nY".encode(codec) + tail)
    shared_tools.edit("a", "X\nY", replacement)
    after = shared_tools.get("a")
    assert after.startswith(mark + head) and after.endswith(tail)
    assert after[len(mark + head) : len(after) - len(tail)].decode(codec).replace("\r\n", "\n") == replacement
