import os
import shutil
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.actors.executor.files.file_tools import visible
from tests.support.fuzzing import damaged_bytes, quick

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
LINES = st.lists(st.sampled_from(["a", "b", "c", "", " a", "-- x", "++ y", "- ", "@@", "\\ z"]), max_size=14)
CONTENT = st.builds(lambda lines, end: "\n".join(lines) + end, LINES, st.sampled_from(["", "\n"]))


@needs_git
@settings(derandomize=True, max_examples=120, deadline=None)
@given(CONTENT, CONTENT, st.sampled_from([0, 1, 3]))
def test_a_diff_made_by_git_gives_the_new_file(shared_tools, old, new, context):
    assume(old != new)
    shared_tools.put("a/file", old)
    shared_tools.put("b/file", new)
    shared_tools.put("file", old)
    patch = shared_tools.git("diff", "--no-index", "--no-prefix", f"-U{context}", "a/file", "b/file")
    shared_tools.call("apply_patch", patch=patch.decode())
    assert shared_tools.get("file") == new.encode()


@needs_git
@settings(derandomize=True, max_examples=60, deadline=None)
@given(CONTENT, CONTENT)
def test_git_applies_the_diff_of_a_preview(shared_tools, old, new):
    assume(old != new)
    shared_tools.put("file", old)
    shared_tools.call("read_file", path="file")
    diff = visible(shared_tools.preview("write_file", path="file", content=new).diff)
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), cwd=shared_tools.project, check=True)
    assert shared_tools.get("file") == new.encode()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["*** Begin Patch\n*** Update File: f\n", "--- f\n+++ f\n", "diff --git a/f b/f\n", ""]),
    st.lists(
        st.sampled_from(
            ["@@", "@@ a", "@@ -9 +1,0 @@", " a", "-a", "+b", "", "\\", "x", "*** End Patch", "*** Add File: ", "--- f"]
        ),
        max_size=7,
    ),
)
def test_any_patch_gives_a_diff_or_a_reason(shared_tools, start, lines):
    shared_tools.put("f", "a\n")
    preview = shared_tools.preview("apply_patch", patch=start + "\n".join(lines))
    assert bool(preview.diff) != bool(preview.failure)


WHOLE_PATCHES = [
    b'diff --git "a/\\303\\251" b/g\nrename from "\\303\\251"\nrename to g\n'
    b"--- a/f\n+++ b/g\n@@ -1,2 +1 @@\n-a\n b\n\\ No\n",
    b"--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+a\n--- f\t2027\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a\n-b\n",
    b"*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n-b\n+c\n*** End of File\n"
    b"*** Add File: h\n+x\n*** End Patch",
]


@quick(100)
@given(st.sampled_from(WHOLE_PATCHES).flatmap(damaged_bytes))
def test_a_damaged_patch_gives_a_diff_or_a_reason(shared_tools, patch):
    shared_tools.put("f", "a\nb\n")
    preview = shared_tools.preview("apply_patch", patch=patch.decode(errors="replace"))
    assert bool(preview.diff) != bool(preview.failure) and "Error" not in preview.failure


@needs_git
@quick(25)
@given(CONTENT, CONTENT)
def test_an_enveloped_patch_with_all_its_context_gives_the_new_file(shared_tools, old, new):
    old, new = old + "\nend\n", new + "\nend\n"
    assume(old != new)
    shared_tools.put("a/file", old)
    shared_tools.put("b/file", new)
    shared_tools.put("file", old)
    hunk = shared_tools.git("diff", "--no-index", "-U99", "a/file", "b/file").decode().split("\n", 5)[5]
    shared_tools.call("apply_patch", patch=f"*** Begin Patch\n*** Update File: file\n@@\n{hunk}*** End Patch")
    assert shared_tools.get("file") == new.encode()


@needs_git
def test_a_git_patch_adds_deletes_and_renames(tools):
    tools.put("gone", "bye\n")
    tools.put("old é", "one\ntwo\nthree\nfour\n").chmod(0o755)
    tools.git("init")
    tools.git("add", ".")
    tree = tools.git("write-tree").decode().strip()
    tools.git("rm", "-f", "gone")
    tools.git("mv", "old é", "new é")
    tools.put("new é", "one\ntwo\nthree\n4\n")
    tools.put("sub/empty", "")
    tools.git("add", ".")
    patch = tools.git("diff", "--cached", "-M", tree).decode()
    tools.git("read-tree", "--reset", "-u", tree)
    tools.call("apply_patch", patch=patch)
    assert sorted(os.listdir(tools.project)) == [".git", "new é", "sub"]
    assert (tools.get("new é"), tools.get("sub/empty")) == (b"one\ntwo\nthree\n4\n", b"")
    assert os.access(tools.project / "new é", os.X_OK)


def test_the_enveloped_form_with_anchors(tools):
    tools.put("a.py", "def f():\n    pass\n\ndef g():\n    pass\n")
    tools.put("gone", "bye\n")
    patch = (
        "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@ def g():\n-    pass\n+    return 1\n\n"
        "*** Add File: d/new\n+hello\n*** Delete File: gone\n*** End Patch\n"
    )
    assert "recall" in tools.call("apply_patch", patch=patch.replace("\n", "\r\n"))
    assert sorted(os.listdir(tools.project)) == ["b.py", "d"]
    assert (tools.get("b.py"), tools.get("d/new")) == (b"def f():\n    pass\n\ndef g():\n    return 1\n", b"hello\n")


def test_wrong_numbers_are_forgiven_only_where_the_place_is_certain(tools):
    tools.put("a", "x\none\nx\ntwo\n")
    assert "2 places" in tools.refusal("apply_patch", patch="--- a\n+++ a\n@@ -40 +40 @@\n-x\n+y\n")
    tools.call("apply_patch", patch="```diff\n--- a\n+++ a\n@@ -40 +40 @@\n x\n-two\n+2\n+3\n```\n")
    assert tools.get("a") == b"x\none\nx\n2\n3\n"


def test_a_patch_that_fails_on_disk_is_taken_back(tools):
    tools.put("a", "one\n")
    patch = "*** Begin Patch\n*** Update File: a\n-one\n+two\n*** Add File: d/b\n+b\n*** Add File: a/c\n+c\n"
    assert "cut short" in tools.refusal("apply_patch", patch=patch)
    with pytest.raises(OSError):
        tools.call("apply_patch", patch=patch + "*** End Patch")
    assert (os.listdir(tools.project), tools.get("a")) == (["a"], b"one\n")


def test_spaces_after_a_diff_are_no_context_and_bare_returns_are_named(tools):
    tools.put("a", "one\n")
    patch = "--- a\n+++ a\n@@ -1 +1 @@\n-one\n+two\n"
    assert "carriage return" in tools.refusal("apply_patch", patch=patch.replace("\n", "\r"))
    tools.call("apply_patch", patch=patch + "   \n")
    assert tools.get("a") == b"two\n"
