import os
import tempfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.tool import ToolError
from teatro_core.messages.model import ToolCall
from teatro_core.messages.sandbox import Sandbox
from teatro_core.messages.tools import InspectCall
from tests.actors.executor.driver import shown
from tests.actors.executor.files.file_tools import FileTools, visible


@pytest.fixture
def planning(tools):
    tools.workspace.staged = True
    return tools


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("path", [None, ""], ids=["ripgrep", "re2"])
def test_reads_and_searches_see_staged_changes_and_the_disk_does_not(tmp_path, path):
    tools = FileTools(tmp_path, path)
    for name in ("edited.py", "gone.py", "old/moved.py", "same.py"):
        tools.put(name, "needle one\n")
    before, tools.workspace.staged = tree(tools.project), True
    assert "staged" in tools.edit("edited.py", "one", "two")
    tools.call("delete_file", path="gone.py")
    tools.call("move_file", source="old", target="new")
    tools.call("write_file", path="new/deep/made.py", content="needle three\n")
    assert tree(tools.project) == before
    assert tools.call("glob", pattern="*.py").split() == ["edited.py", "new/deep/made.py", "new/moved.py", "same.py"]
    assert tools.call("glob", pattern="new/deep/*") == "new/deep/made.py\n"
    assert tools.call("grep", pattern="one", files_only=True).split() == ["new/moved.py", "same.py"]
    assert tools.call("grep", pattern="needle", path="edited.py") == "edited.py\n1|needle two\n"
    assert tools.call("read_file", path="new").split() == ["deep/", "moved.py"]
    assert "does not exist" in tools.refusal("read_file", path="gone.py")
    tools.workspace.staged = False
    assert tools.call("read_file", path="edited.py") == "1|needle one\n"


def test_edits_of_one_file_are_one_diff_and_what_is_taken_back_is_none(planning):
    planning.put("a", "one\n")
    planning.edit("a", "one", "two")
    planning.edit("a", "two", "three")
    assert planning.call("staged_changes") == "--- a\n+++ a\n@@ -1,1 +1,1 @@\n-one\n+three\n"
    planning.edit("a", "three", "one")
    assert planning.call("staged_changes") == ""
    planning.edit("a", "one", "two")
    planning.call("discard_staged")
    assert planning.preview("exit_plan_mode").intent.writes == ()


def test_nothing_is_applied_if_a_file_changed_on_disk(planning):
    planning.put("b", "one\n")
    planning.call("write_file", path="a", content="new\n")
    planning.edit("b", "one", "two")
    planning.put("b", "the user's\n")
    assert "b changed on disk" in visible(planning.preview("exit_plan_mode").failure)
    assert "b changed on disk" in planning.refusal("exit_plan_mode")
    assert tree(planning.project) == {"b": b"the user's\n"}
    planning.put("b", "one\n")
    planning.call("exit_plan_mode")
    assert tree(planning.project) == {"a": b"new\n", "b": b"two\n"}
    assert planning.call("staged_changes") == ""


def test_a_staged_move_opens_no_way_to_other_files(tmp_path):
    tools = FileTools(tmp_path, sandbox=Sandbox(hidden=(str(tmp_path.resolve() / "project/folder/private"),)))
    tools.put("../outside/file", "outside\n")
    tools.put("folder/private", "private\n")
    (tools.project / "link").symlink_to(tools.root / "outside")
    tools.workspace.staged = True
    tools.call("move_file", source="link", target="moved")
    tools.call("move_file", source="folder", target="renamed")
    assert "does not exist" in tools.refusal("read_file", path="moved/file")
    assert "does not exist" in tools.refusal("read_file", path="renamed/private")
    assert "Nothing was staged" in tools.refusal("write_file", path="moved/planted", content="x")
    tools.call("write_file", path="later/new", content="x")
    (tools.project / "later").symlink_to(tools.root / "outside")
    assert "changed on disk" in tools.refusal("exit_plan_mode")


def test_memory_leaves_nothing_on_disk(tmp_path):
    tools = FileTools(tmp_path, memory=True)
    tools.workspace.staged = True
    tools.call("write_file", path="a", content="new\n")
    assert tools.call("read_file", path="a") == "1|new\n"
    assert not os.path.exists(tools.workspace.home.path)


def test_staged_changes_outlive_the_executor_and_name_no_source(own_executor):
    executor = own_executor
    executor.session = f"{executor.project}#1"
    executor.call("write_file", {"path": "a", "content": "new\n"}, staged=True)
    executor.process.kill()
    executor.stop()
    executor.start()
    executor.send(executor.last_brief)
    assert executor.call("read_file", {"path": "a"}, staged=True) == "new\n"
    assert not any(part.source for part in executor.result.output.text)
    assert os.listdir(executor.home.project_store(str(executor.project)) + "/staged") == ["1"]
    seen = executor.ask(
        InspectCall(
            session=executor.session,
            task=executor.task,
            turn=0,
            call=ToolCall(id="c", name="exit_plan_mode", arguments="{}"),
            folder=executor.folder,
        )
    )
    assert seen.intent.writes == (str(executor.project / "a"),)
    assert shown(seen.diff).endswith("+new\n")
    assert not any(part.source for part in seen.diff if b"new" in part.data)
    executor.call("exit_plan_mode", {}, intent=seen.intent, staged=True)
    assert (executor.project / "a").read_text() == "new\n"


def renaming(old, new):
    return "apply_patch", {"patch": f"diff --git a/{old} b/{new}\nrename from {old}\nrename to {new}\n"}


PATHS = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/a", "f", "f/a"])
CALLS = st.one_of(
    st.builds(lambda path, n: ("write_file", {"path": path, "content": f"x{n}\n"}), PATHS, st.integers(0, 2)),
    st.builds(lambda path: ("delete_file", {"path": path, "recursive": True}), PATHS),
    st.builds(lambda old, new: ("move_file", {"source": old, "target": new, "overwrite": True}), PATHS, PATHS),
    st.builds(renaming, PATHS, PATHS),
)


def files_after(tools, name, arguments):
    with suppress(ToolError):
        tools.call("read_file", path=arguments.get("path", "."))
    with suppress(ToolError, OSError):
        tools.call(name, **arguments)
    return tools.call("grep", pattern="x")


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(CALLS, min_size=3, max_size=10))
def test_staging_and_then_applying_equals_acting_at_once(calls):
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two:
        direct, staged = FileTools(one, "", memory=True), FileTools(two, "", memory=True)
        for tools in (direct, staged):
            for name in ("a", "d/a", "d/e/a"):
                tools.put(name, f"x {name}\n")
        staged.workspace.staged = True
        for call in calls:
            assert files_after(staged, *call) == files_after(direct, *call)
            # A new folder is staged only as long as a new file in it is.
            if staged.call("list_directory", depth=9) != direct.call("list_directory", depth=9):
                break
        staged.call("exit_plan_mode")
        assert tree(staged.project) == tree(direct.project)
