import asyncio
import os
import shutil
from pathlib import Path

import pytest

from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.tools.git import TOOLS, CheckoutName
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.policy import Policy
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from tests.support.model import bash, call
from tests.support.repository import commit, contents, git, plant_programs, start_repository, write

OPEN, MERGE = TOOLS[-2:]
NAME = CheckoutName("helper-1")
LINES = "".join(f"{n}\n" for n in range(20))


@pytest.fixture
def project(stage):
    return start_repository(stage, {"a.txt": LINES, "gone.txt": "x\n", "run.sh": "true\n", ".gitignore": "*.log\n"})


@pytest.fixture
def workspace(stage, project):
    options = TaskOptions(project=str(project), folder=str(project), models=(), policy=Policy(hidden=("hush",)))
    environment = {os.fsencode(name): os.fsencode(value) for name, value in stage.env.items()}
    return Workspace(Home(str(stage.home)), options, environment, "1", "task", str(project), {})


def opened(workspace):
    return Path(asyncio.run(OPEN.run(NAME, workspace)).text[0].data.decode())


def merge(workspace):
    return asyncio.run(MERGE.run(NAME, workspace))


def test_a_checkout_holds_the_present_state_and_leaves_the_repository_alone(project, workspace):
    write(project, {"a.txt": "dirty\r\n", "src/new.py": "new\n", "x.log": "ignored", "hush": "secret"})
    (project / "gone.txt").unlink()
    marker, before = plant_programs(project), contents(project)
    tree = opened(workspace)
    assert git(tree, "status", "--short") == " M a.txt\n D gone.txt\n?? src/"
    assert (tree / "a.txt").read_bytes() == b"dirty\r\n" and (tree / "x.log").read_text() == "ignored"
    assert not (tree / "hush").exists()
    write(tree, {"a.txt": "edited\n"})
    assert opened(workspace) == tree and (tree / "a.txt").read_text() == "edited\n"
    assert contents(project) == before and not marker.exists()


def test_a_link_into_the_project_leads_into_the_checkout_and_back(project, workspace):
    for name in ("kept", "moved"):
        (project / name).symlink_to(project / "a.txt")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Add links")
    tree = opened(workspace)
    assert git(tree, "status", "--short") == ""
    write(tree, {"kept": "through the link\n"})
    (tree / "moved").unlink()
    (tree / "moved").symlink_to(tree / "run.sh")
    assert (project / "a.txt").read_text() == LINES
    assert merge(workspace).text[0].data == b"Merged into the project: a.txt, moved."
    assert [(project / name).readlink() for name in ("kept", "moved")] == [project / "a.txt", project / "run.sh"]


def test_every_kind_of_change_is_merged_with_what_the_user_did_meanwhile(project, workspace):
    commit(project, {"was-file": "x\n"})
    tree = opened(workspace)
    (tree / "was-file").unlink()
    write(tree, {"a.txt": LINES + "theirs\n", "deep/blob": b"\0\xff", "was-file/inner": "y\n", "x.log": "ignored"})
    (tree / "gone.txt").unlink()
    (tree / "run.sh").chmod(0o755)
    (tree / "link").symlink_to("a.txt")
    git(tree, "add", "-A")
    git(tree, "commit", "-qm", "Committed work counts too")
    write(project, {"a.txt": "ours\n" + LINES})
    before = contents(project)
    preview = asyncio.run(MERGE.preview(NAME, workspace))
    assert not preview.failure and str(project / "link") in preview.intent.writes
    assert contents(project) == before
    merge(workspace)
    assert (project / "a.txt").read_text() == f"ours\n{LINES}theirs\n"
    assert (project / "deep/blob").read_bytes() == b"\0\xff" and (project / "was-file/inner").exists()
    assert os.access(project / "run.sh", os.X_OK) and os.readlink(project / "link") == "a.txt"
    assert not any(path.exists() for path in (project / "gone.txt", project / "x.log", tree.parent))


@pytest.mark.parametrize("ours", ["edit", "delete", "link"])
def test_a_conflict_changes_nothing_and_keeps_the_checkout(project, workspace, tmp_path, ours):
    commit(project, {"src/b.txt": "base\n"})
    tree = opened(workspace)
    write(tree, {"src/b.txt": "theirs\n", "a.txt": "fine\n"})
    if ours == "edit":
        write(project, {"src/b.txt": "ours\n"})
    else:
        shutil.move(project / "src", tmp_path / "elsewhere")
    if ours == "link":
        (project / "src").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)
    with pytest.raises(ToolError) as refusal:
        merge(workspace)
    assert f"src/b.txt. The checkout is kept at {tree}." in refusal.value.text[0].data.decode()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("has_empty_folder", [False, True])
def test_a_project_needs_no_repository(project, workspace, has_empty_folder):
    shutil.rmtree(project / ".git")
    if has_empty_folder:
        (project / ".git").mkdir()
    write(opened(workspace), {"a.txt": "new\n"})
    merge(workspace)
    assert (project / "a.txt").read_text() == "new\n" and not (project / ".git/HEAD").exists()
    assert (project / ".git").exists() == has_empty_folder


def test_an_editing_subagent_works_in_a_checkout_and_its_changes_come_back(stage, model, project):
    def opening(request):
        is_subagent = "append it" in request["messages"][-1]["content"]
        return bash("cat new.txt >> run.sh; pwd") if is_subagent else call("subagent_general", query="append it")

    write(project, {"new.txt": "untracked\n"})
    model.play(opening, "Done.")
    stage.run("--yolo", "go")
    tree = Path(model.requests[2].results[0].strip())
    assert (project / "run.sh").read_text() == "true\nuntracked\n"
    assert tree.name == "tree" and not tree.exists()


def test_a_subagent_that_changes_nothing_has_no_checkpoint_taken(stage, model, project):
    def opening(request):
        is_subagent = "look at it" in request["messages"][-1]["content"]
        return "Seen." if is_subagent else call("subagent_general", query="look at it")

    model.play(opening, "Done.")
    stage.run("--yolo", "go")
    assert "Seen." in model.requests[-1].results[0]
    assert not os.path.exists(Home(str(stage.home)).project_store(str(project)) + "/checkpoints")


def test_a_subagent_has_the_ignored_files_and_the_setup_and_only_its_edits_come_back(stage, model, project):
    def act(request):
        if "You are a subagent" not in str(request["messages"]):
            return "Done." if request.results else call("subagent_general", query="go")
        steps = [bash("cat setup.log; echo $TOOLS; echo more >> used.log"), call("read_file", path="local.log")]
        return [*steps, call("write_file", path="local.log", content="edited\n"), "Done."][request.turn]

    write(project, {"local.log": "mine\n", "used.log": "", "unused.log": ""})
    stage.env["TOOLS"] = f"{project}/tools"
    write(project, {".teatro/config.json": '{"worktree": {"setup": "pwd > setup.log"}}'})
    model.play(act)
    stage.run("--yolo", "--trust", "go")
    tree, tools = model.requests[2].results[0].split()
    assert tree.endswith("/tree") and tools == f"{tree}/tools"
    assert (project / "local.log").read_text() == "edited\n" and (project / "used.log").read_text() == ""
    assert "so they are not merged: used.log. They are kept in" in model.requests[-1].results[0]
