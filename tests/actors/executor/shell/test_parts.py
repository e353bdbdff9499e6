"""The parts that need no running executor: spools, parsers and the Seatbelt profile."""

import os
import re
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor import spool as spooling
from teatro_actors.executor.excerpts import head_and_tail, strip_escapes
from teatro_actors.executor.process import script
from teatro_actors.executor.sandbox import seatbelt
from teatro_actors.executor.sandbox.layout import Layout
from teatro_actors.executor.spool import IN_MEMORY, Spool, Spools
from teatro_core.messages.tasks import FIRST, LAST
from teatro_core.runtime.home import Home
from teatro_lib.git import git_config
from teatro_lib.sandbox_support import remedy
from tests.actors.executor.driver import shown

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def test_a_spool_keeps_its_start_and_its_end(tmp_path):
    data = os.urandom(FIRST + 2 * LAST + 12_345)
    spool = Spool(Spools(Home(str(tmp_path))), "project")
    for start in range(0, len(data), 700_001):
        spool.append(data[start : start + 700_001])
    assert spool.gap == (FIRST, len(data) - LAST)
    assert spool.read(0, FIRST) == data[:FIRST] and spool.read(len(data) - LAST, len(data)) == data[-LAST:]


def test_old_spools_give_way(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "MAX_FILES", 2)
    spools = Spools(Home(str(tmp_path)))
    handles = [spools.handle(Spool.holding(spools, "project", bytes(IN_MEMORY + 1))) for _ in range(3)]
    assert [spools.find("project", handle) is not None for handle in handles] == [False, True, True]


def test_without_room_on_disk_the_start_is_still_shown(tmp_path):
    (tmp_path / "run").write_text("a file in the folder's place")
    spools = Spools(Home(str(tmp_path)))
    text = shown(head_and_tail(spools, Spool.holding(spools, "project", b"line\n" * 100_000), 10_000))
    assert text.startswith("line\n") and "of 500000 bytes cut" in text


@quick
@given(st.text("aé€\n", min_size=1, max_size=30), st.integers(1, 900), st.integers(1000, 5000))
def test_a_cut_keeps_both_ends_within_the_limit(piece, times, limit):
    whole, spools = piece * times, Spools(Home("/nonexistent"))
    parts = head_and_tail(spools, Spool.holding(spools, "project", whole.encode()), limit)
    assert len(shown(parts).encode()) <= limit
    assert whole.startswith(shown(parts[:1])) and whole.endswith(shown(parts[-1:]))
    assert (shown(parts) == whole) == (len(whole.encode()) <= limit)


@quick
@given(st.lists(st.sampled_from([b"\x1b", b"[", b"]", b"1;", b"m", b"\x07", b"\n", b"\\"])).map(b"".join))
def test_stripping_leaves_no_escape_and_every_line(data):
    stripped = strip_escapes(data)
    assert b"\x1b" not in stripped and stripped.count(b"\n") == data.count(b"\n")


@quick
@given(st.lists(st.sampled_from([b'"', b"'", b"\\", b"$", b"`", b"\n", b"\x1b", b"\xff", b"E", "é".encode(), b"\x01"])))
def test_any_value_comes_back_from_bash_as_it_went(pieces):
    value = b"".join(pieces)
    command = f"exec {script.COMMAND_PIPE}<&0 {script.REPORT_PIPE}>&1; {script.STARTUP}"
    request = script.request("true", script.Setup("/", {b"VALUE": value}))
    report = subprocess.run(["bash", "-c", command], input=request, capture_output=True).stdout
    assert script.read_report(report, {}) == (0, "/", {b"VALUE": value})


@quick
@given(st.lists(st.sampled_from(["[core]", "[user]", "name = a", "pager = b", "\\", '"', "\n", "\r\n", " ", "#"])))
def test_a_config_called_harmless_gives_git_nothing_else(pieces):
    text = "[user]\n" + "".join(pieces)
    if all(map(git_config.is_harmless, git_config.parse(text))):
        listing = ["git", "config", "--file", "-", "--list", "--name-only"]
        assert set(subprocess.run(listing, input=text.encode(), capture_output=True).stdout.split()) <= {b"user.name"}


def test_config_values_are_read_as_users_write_them():
    text = '\ufeff[Core]\r\n\r\n\tHooksPath = "my hooks" ; why\r\n[core] hookspath=other # note\n'
    assert git_config.values(git_config.parse(text), "core", "hookspath") == ["my hooks", "other"]


def test_the_seatbelt_profile_orders_rules_and_keeps_paths_out_of_its_text():
    project = '/tmp/me/a "project")'
    rules = {project: "write", "/tmp": "write", "/tmp/me": "read", "/tmp/me/.ssh": "hidden"}
    prefix = seatbelt.command_prefix(Layout(False, rules, {project + "/.git/hooks": "read"}))
    profile, paths = prefix[2], dict(word.removeprefix("-D").split("=", 1) for word in prefix[3:-1])
    writes = re.findall(r'\((allow|deny) [^(]*file-write\* \(subpath \(param "(\w+)"', profile)
    assert [(verb, paths[name]) for verb, name in writes] == [
        ("allow", "/tmp"),
        ("deny", "/tmp/me"),
        ("deny", "/tmp/me/.ssh"),
        ("allow", project),
        ("deny", project + "/.git/hooks"),
    ]
    assert project + "/.git" in [paths[name] for name in re.findall(r'unlink \(literal \(param "(\w+)"', profile)]
    assert "project" not in profile and profile.endswith(seatbelt.NO_NETWORK)


def test_only_a_weaker_sandbox_has_a_remedy():
    assert [bool(remedy(mechanism)) for mechanism in ("bubblewrap", "seatbelt", "landlock", "")] == [0, 0, 1, 1]


def test_seatbelt_opens_a_project_in_a_hidden_folder_by_the_operation_that_closed_it():
    rules = {"/a": "hidden", "/a/notes": "read", "/a/project": "write"}
    profile = seatbelt.command_prefix(Layout(True, rules))[2]
    assert re.findall(r"\((allow|deny) (file-read\S*)", profile) == [
        (verb, "file-read-data") for verb in ("deny", "allow", "allow")
    ]
