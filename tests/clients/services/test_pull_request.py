import pytest

from teatro.sdk.method import at_once
from teatro.sdk.result import Result
from teatro.services import pull_request
from teatro_core.runtime.errors import UsageError
from tests.support.model import bash
from tests.support.repository import add_remote, commit, git, stand_in_gh, start_repository, write


@pytest.fixture
def project(stage):
    project = start_repository(stage)
    git(project, "switch", "-qc", "topic")
    stage.remote, stage.called = add_remote(project), stand_in_gh(stage)
    return project


@pytest.fixture
def prepare(stage, project):
    with stage.client() as client:

        def prepare():
            operations = client.operations
            request = client.complete(pull_request.prepare(operations, operations.resolve("go", {}).options, {}))
            return lambda result, passes: client.complete(request.open(result, lambda base: at_once(passes(base))))

        yield prepare


def test_committed_and_checked_work_is_pushed_and_proposed(stage, project, prepare):
    open_request = prepare()
    commit(project, {"b.txt": "two\n"})
    start = git(project, "rev-parse", "main")
    assert open_request(Result("done"), start.startswith).final.strip() == "https://github.example/o/r/pull/7"
    assert git(stage.remote, "rev-parse", "topic") == git(project, "rev-parse", "@{upstream}")
    assert stage.called.read_text().split() == ["pr", "create", "--fill"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda project: git(project, "switch", "-q", "main"), "feature branch"),
        (lambda project: git(project, "switch", "-qc", "trunk"), "feature branch"),
        (lambda project: git(project, "switch", "-qd"), "detached"),
        (lambda project: write(project, {"stray": ""}), "clean work tree"),
        (lambda project: git(project, "remote", "remove", "origin"), "needs a remote"),
        (lambda project: write(project.parent, {"bin/gh": "#!/bin/sh\nexit 4"}), "gh auth login"),
        (lambda project: commit(project, {".teatro/policy.json": '{"blockedCommands": ["git push"]}'}), "deny rule"),
    ],
)
def test_preconditions_are_checked_before_the_task(stage, project, prepare, change, reason):
    change(project)
    with pytest.raises(UsageError, match=reason):
        prepare()


@pytest.mark.parametrize(
    ("change", "status", "passes", "reason"),
    [
        (lambda project: None, "blocked", True, "status is blocked"),
        (lambda project: None, "done", False, "checks did not pass"),
        (lambda project: git(project, "reset", "-q", "--hard", "main"), "done", True, "no commit"),
        (lambda project: write(project, {"stray": ""}), "done", True, "not committed"),
        (lambda project: git(project, "switch", "-qc", "other"), "done", True, "left the branch"),
        (lambda project: git(project, "remote", "set-url", "origin", project / "elsewhere"), "done", True, "address"),
    ],
)
def test_nothing_is_pushed_unless_they_hold_after_it(stage, project, prepare, change, status, passes, reason):
    open_request = prepare()
    commit(project, {"b.txt": "two\n"})
    change(project)
    result = open_request(Result(status), lambda _: passes)
    assert result.exit_code == 1 and reason in result.error
    assert git(stage.remote, "for-each-ref") == "" and not stage.called.exists()


COMMIT = "echo two > b.txt && git add b.txt && git -c user.name=t -c user.email=t@example.invalid commit -qm two"


def test_the_flag_proposes_a_tasks_commit_and_keeps_the_answer_when_it_cannot(stage, project, model):
    failed = stage.run("--yolo", "--pr", "add b", expect=1)
    assert (failed.stdout, "no commit" in failed.stderr) == ("Done.\n", True)
    model.play(bash(COMMIT), "Done.")
    assert stage.run("--yolo", "--pr", "add b").stdout == "Done.\n\nhttps://github.example/o/r/pull/7\n"
    assert git(stage.remote, "rev-parse", "topic") == git(project, "rev-parse", "HEAD")


def test_a_task_in_a_worktree_is_proposed_from_its_own_branch(stage, project, model):
    model.play(bash(COMMIT), "Done.")
    assert "pull/7" in stage.run("--yolo", "-w", "--pr", "add b").stdout
    assert not (project / "b.txt").exists()
    assert git(stage.remote, "log", "--all", "-1", "--format=%s") == "two"


def test_the_sdk_proposes_a_tasks_commit_only_if_the_checks_pass(stage, project, model):
    with stage.client() as client:
        model.play(bash(COMMIT.replace("echo two", "echo 'trailing space '")), "Done.")
        refused = client.run("add b", yolo=True, pr=True)
        assert (refused.status, "checks did not pass" in refused.error) == ("failed", True)
        model.play(bash(COMMIT.replace("echo two > b.txt && git add b.txt", "git rm -q b.txt")), "Done.")
        assert client.run("drop b", yolo=True, pr=True).final == "Done.\n\nhttps://github.example/o/r/pull/7"
    assert git(stage.remote, "rev-parse", "topic") == git(project, "rev-parse", "HEAD")
