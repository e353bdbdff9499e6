import json
import os
import shutil
import subprocess
import sys

import pytest

from teatro_core.messages import events as e
from tests.actors.executor.quality.steps import last_words, put, write
from tests.support.model import bash, call

TESTS = """\
import unittest
import shop

class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(shop.add(1, 2), 3)

    def test_name(self):
        self.assertEqual(shop.NAME, "shop")
"""


def source(add="a + b", name="shop"):
    return f"NAME = {name!r}\ndef add(a, b):\n    return {add}\n"


def python_project(stage, **given):
    """With an environment of its own, into which the package is installed as editable."""
    put(stage.project, {"pyproject.toml": "", "tests/test_shop.py": TESTS, "src/shop/__init__.py": source(**given)})
    put(stage.project, {".gitignore": ".venv\n__pycache__\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", stage.project / ".venv"], check=True)
    (next(stage.project.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{stage.project}/src\n")
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"


def edit(**given):
    return write("src/shop/__init__.py", source(**given) + "# edited\n")


def settings(stage, **values):
    put(stage.project, {".teatro/config.json": json.dumps(values)})


def test_a_new_failure_goes_back_to_the_model_despite_an_editable_install(stage, model):
    python_project(stage)
    model.play(edit(add="a - b"), "Done.", edit(add="b + a"), "Mended.")
    run = stage.run("--yolo", "change it")
    told = model.requests[2]["messages"][-1]["content"]
    assert "did not fail before" in told
    assert "test_add" in told
    assert run.stdout == "Mended.\n"
    assert "Passed: `.venv/bin/python3 -m unittest discover -s tests`" in run.stderr


def test_a_failure_that_predates_the_task_is_reported_and_not_chased(stage, model):
    python_project(stage, name="wrong")
    model.play(edit(add="b + a", name="wrong"), "Done.")
    assert "fails as it did before this task" in stage.run("--yolo", "change it").stderr
    assert len(model.requests) == 2
    assert set(os.listdir(stage.project / ".git")) <= {"hooks"}  # the sandbox needs that folder to guard it


def test_a_new_failure_beside_an_old_one_is_chased_a_bounded_number_of_times(stage, model):
    python_project(stage, name="wrong")
    model.play(edit(add="a - b", name="wrong"), "Done.")
    run = stage.run("--yolo", "change it", expect=1)
    assert len(model.requests) == 4
    named = last_words(model).partition("Only these are new:")[2].partition("Its output")[0]
    assert "test_add" in named
    assert "test_name" not in named
    assert "new with this task" in run.stderr


def test_without_a_checkpoint_the_age_of_a_failure_is_not_guessed(stage, model):
    put(stage.project, {"Makefile": "test:\n\tfalse\n"})
    model.play(call("write_file", path="a.c", content="int a;\n"), "Done.")
    run = stage.run("--yolo", "--memory", "change it", expect=1)
    assert "could not tell whether it failed before this task: checkpoints are off" in run.stderr
    assert len(model.requests) == 4


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_only_the_changed_package_is_checked(stage, model):
    manifest = json.dumps({"scripts": {"test": "touch ran"}})
    put(stage.project, {"packages/a/package.json": manifest, "packages/b/package.json": manifest})
    model.play(write("packages/a/index.js", "1\n"), "Done.")
    assert "Passed: `npm run test` in packages/a." in stage.run("--yolo", "change it").stderr
    assert [path.parent.name for path in stage.project.rglob("ran")] == ["a"]


@pytest.mark.parametrize(
    ("move", "flags"), [(bash("echo hi"), []), (write("README.md", "hi\n"), []), (write("a.c", "x\n"), ["--lean"])]
)
def test_no_check_runs_unless_code_changed_in_a_full_task(stage, model, move, flags):
    put(stage.project, {"Makefile": "test:\n\ttouch ran\n"})
    model.play(move, "Done.")
    stage.run("--yolo", *flags, "go")
    assert not (stage.project / "ran").exists()


def test_a_check_that_nobody_can_approve_blocks_the_task(own_stage, model):
    put(own_stage.project, {"Makefile": "test:\n\ttouch ran\n"})
    own_stage.run("safety", "allow", "write_file", "re:.")
    model.play(call("write_file", path="a.c", content="x"), "Done.")
    assert "Skipped `make test`" in own_stage.run("go", expect=5).stderr
    assert not (own_stage.project / "ran").exists()

    own_stage.run("safety", "allow", "bash", "make test")
    model.play(call("write_file", path="b.c", content="x"), "Done.")
    assert "Passed: `make test`" in own_stage.run("go").stderr


def test_a_declined_check_is_skipped(stage, model):
    put(stage.project, {"Makefile": "test:\n\ttouch ran\n"})
    model.play(call("write_file", path="a.c", content="x"), call("toolbox", name="run_tests", arguments={}), "Done.")
    asked, notices = [], []
    with stage.client() as client:
        session = client.start("go")
        for event in session:
            if isinstance(event, e.DecisionRequired):
                asked.append(event)
                session.approve(event) if event.tool_name == "write_file" else session.deny(event)
            elif isinstance(event, e.SystemNotice):
                notices.append(event.text)
        assert session.result().status == "done"
        assert [check.status for check in session.result().checks] == ["skipped"]
    assert (asked[1].diff, asked[2].summary) == ("$ make test\n", "make test")
    assert notices == ["Skipped `make test`: The user declined this call."]
    assert not (stage.project / "ran").exists()


def test_the_tools_run_their_kind_of_check_and_obey_a_rule_against_its_command(own_stage, model):
    put(own_stage.project, {"Makefile": "test:\n\ttouch ran\nlint:\n\t@echo untidy; false\n"})
    own_stage.run("safety", "deny", "bash", "make test")
    model.play(*(call("toolbox", name=f"run_{kind}", arguments={}) for kind in ("tests", "lint", "typecheck")), "Done.")
    own_stage.run("--yolo", "go")
    tests, lint, types = model.requests[-1].results
    assert "`make test` is refused" in tests
    assert "$ make lint\nuntidy\n" in lint
    assert "No typecheck command" in types
    assert not (own_stage.project / "ran").exists()


def test_the_command_in_a_projects_settings_runs_only_once_it_is_trusted(stage, model):
    settings(stage, quality={"test": "touch ran"})
    model.play(bash("echo x >> a.c"), "Done.")
    stage.run("--yolo", "go")
    assert not (stage.project / "ran").exists()
    stage.run("--yolo", "--trust", "go")
    assert (stage.project / "ran").exists()
