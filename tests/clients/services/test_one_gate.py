"""A push, a pull request and a look at the patch meet the same gate and secret check as every other call."""

import json

import pytest

from teatro.quality import preflight
from teatro_core.messages.events import DecisionRequired
from tests.support.model import bash
from tests.support.repository import add_remote, commit, git, stand_in_gh, start_repository, write

VAULT_VALUE = "plain words of a vault entry"
COMMIT = "echo two > b.txt && git add b.txt && git commit -qm two"


@pytest.fixture
def project(stage):
    project = start_repository(stage, {"a.txt": "one\n", ".gitignore": ".teatro/\n"})
    stage.remote, stage.called = add_remote(project), stand_in_gh(stage)
    git(project, "push", "-q", "origin", "main")
    git(project, "switch", "-qc", "topic")
    return project


@pytest.fixture
def vault(stage):
    stage.run("vault", "add", "phrase", input=VAULT_VALUE)
    yield
    stage.run("vault", "remove", "phrase")


def configure(project, **settings):
    write(project, {".teatro/config.json": json.dumps(settings)})


def is_pushed(stage):
    return bool(git(stage.remote, "for-each-ref", "refs/heads/topic"))


def audited(stage, tool):
    return [(line["outcome"], line["approvedBy"], line["session"]) for line in stage.json("audit", "--tool", tool)]


def test_the_flag_does_not_lift_a_rule_that_requires_confirmation(stage, project, model):
    configure(project, safety={"toolRules": {"bash": {"requireConfirm": ["git push"]}}})
    model.play(bash(COMMIT), "Done.")
    ended = stage.run("--yolo", "--pr", "--ci", "add b", expect=None)
    assert not is_pushed(stage) and not stage.called.exists()
    assert ended.returncode == 5 and "require-confirm rule" in ended.stdout + ended.stderr
    assert audited(stage, "git_push") == [("blocked", "", "1")]


def test_the_push_meets_the_hooks_and_is_recorded_with_its_session(stage, project, model):
    git(project, "config", "remote.origin.push", "refs/heads/topic:refs/heads/main")
    hooks = {
        "beforeTool": [
            {"tools": ["git_create_pr"], "command": """echo '{"decision": "deny", "reason": "not on a Friday"}'"""}
        ],
        "afterTool": [{"tools": ["git_push"], "command": "true"}],
    }
    configure(project, hooks=hooks)
    model.play(bash(COMMIT), "Done.")
    ended = stage.run("--yolo", "--trust", "--pr", "add b", expect=None)
    assert not stage.called.exists()
    assert ended.returncode == 1 and "is pushed, but" in ended.stderr and "not on a Friday" in ended.stderr
    assert is_pushed(stage) and git(stage.remote, "rev-parse", "main") == git(project, "rev-parse", "main")
    ((outcome, approver, session),) = audited(stage, "git_push")
    assert (outcome, "--pr" in approver, session) == ("ok", True, "1")
    assert any(line["action"].startswith("afterTool") for line in stage.json("audit", "--tool", "run_hooks"))


def test_a_secret_in_any_commit_stops_the_flag(stage, project, model, vault):
    configure(project, safety={"redactPatterns": ["ORDER-[0-9]{6}", "[0-9a-f]{32,}"]})
    commit(project, {"notes.txt": f"first\n{VAULT_VALUE}\n"})
    commit(project, {"notes.txt": "first\n"}, "Drop the note on ORDER-123456")
    model.play(bash(COMMIT), "Done.")
    ended = stage.run("--yolo", "--pr", "add b", expect=None)
    assert not is_pushed(stage) and ended.returncode == 5
    added, removed = git(project, "log", "--reverse", "--format=%h", "main..@~").split()
    assert f"commit {added} at notes.txt:2" in ended.stderr and f"the message of commit {removed}" in ended.stderr
    assert VAULT_VALUE not in ended.stderr
    assert audited(stage, "git_push") == [("blocked", "", "1")]


def test_the_models_own_calls_and_the_preflight_meet_the_same_check(stage, project, vault):
    commit(project, {"known.txt": f"{VAULT_VALUE}\n"})
    git(project, "push", "-q", "origin", "topic:main")
    commit(project, {"known.txt": f"{VAULT_VALUE}\nmore\n"})  # as context, what is already public does not count
    git(project, "switch", "-qc", "marked")
    commit(project, {".gitattributes": "*.lock -diff\n", "a.lock": VAULT_VALUE, "image": b"\0\1"})
    git(project, "switch", "-qc", "merged", "main")
    commit(project, {"side.txt": "side\n"})
    git(project, "merge", "-q", "--no-commit", "topic")
    commit(project, {"side.txt": f"side\n{VAULT_VALUE}\n"})
    git(project, "tag", "-m", VAULT_VALUE, "v1", "topic")
    write(project, {"new.txt": f"one\n{VAULT_VALUE}\n"})

    def approved(tool, **arguments):
        session, reasons = client.start_call(tool, arguments), []
        for event in session:
            if isinstance(event, DecisionRequired):
                reasons.append(event.reason)
                session.deny(event) if "secret" in event.reason else session.approve(event)
        return " ".join([*reasons, session.result().error or ""])

    with stage.client() as client:
        assert "at a.lock" in approved("git_push", branch="marked")
        assert "at side.txt:2" in approved("git_push")
        assert "the tag's message" in approved("git_push", branch="v1")
        assert "a secret, in its body" in approved("git_create_pr", title="Fix", body=f"See {VAULT_VALUE}")
        assert "at a.lock" in approved("bash", command="git push origin marked")
        assert "at a.lock" in approved("bash", command="git switch marked && git push origin HEAD")
        assert "uncommitted new.txt:2" in approved("bash", command="git add -A && git commit -m x && git push")
        in_message = approved("bash", command=f"git commit -am '{VAULT_VALUE}'; git push")
        assert "the new commit's message" in in_message and "new.txt" not in in_message
        assert "secret" not in approved("git_push", branch="topic")
        assert preflight(client).problems == ("new.txt:2: a secret",)
    assert git(stage.remote, "for-each-ref", "--format=%(refname:short)").split() == ["main", "topic"]
    assert not stage.called.exists()


def test_the_user_can_approve_a_push_of_what_only_looks_like_a_secret(stage, project):
    configure(project, safety={"redactPatterns": ["ORDER-[0-9]{6}"]})
    commit(project, {"fixture.txt": "ORDER-123456\n"})
    with stage.client() as client:
        session = client.start_call("git_push", {}, yolo=True)
        for event in session:
            if isinstance(event, DecisionRequired):
                assert "at fixture.txt:1" in event.reason and not is_pushed(stage)
                session.approve(event)
    assert is_pushed(stage)


def test_a_commit_may_remove_a_secret_path_but_not_add_to_it(stage, project):
    commit(project, {"hush": "one\n"})
    git(project, "push", "-q", "origin", "topic")
    write(project, {".teatro/policy.json": '{"secretPaths": ["hush"]}'})
    commit(project, {"hush": "one\ntwo\n"})
    with stage.client() as client:
        assert "hush is a blocked path" in client.call("git_push").error
        git(project, "reset", "-q", "--hard", "@~")
        git(project, "rm", "-q", "hush")
        git(project, "commit", "-qm", "Remove it")
        assert client.call("git_push").status == "blocked"  # it only lacks the usual approval
