"""The gate, the sandbox, the vault, hooks and the audit trail together, through the real command."""

import json
import os

import pytest

from teatro_lib.sandbox_support import available_mechanism
from tests.support.model import bash, call

pytestmark = pytest.mark.skipif(not available_mechanism(), reason="this system has no sandbox")
GUARD = """read -r event
case $event in
*beforeTool*deploy*) echo '{"decision": "deny", "reason": "CI deploys"}';;
*beforeTool*) echo '{"decision": "allow"}';;
*taskEnd*) exit 3;;
*) echo "seen ${event:10:9}";;
esac"""


def test_yolo_reaches_neither_the_home_nor_the_vault_until_an_entry_is_allowed(own_stage, model):
    stage, value = own_stage, os.urandom(12).hex()
    stage.run("vault", "add", "deploy", input=value)
    use = bash("tee used <<< [REDACTED:deploy]")
    model.play(bash("touch ~/outside"), bash("rev ~/.teatro/vault.json"), call("read_file", path="../x"), use, "Done.")
    assert "teatro vault allow deploy" in stage.run("--yolo", "go on", expect=5).stderr
    assert value[::-1] not in model.requests[-1].body.decode()
    assert not (stage.user_home / "outside").exists() and not (stage.project / "used").exists()
    assert [entry["outcome"] for entry in stage.json("audit")] == ["error", "error", "blocked", "blocked"]

    stage.run("vault", "allow", "deploy", "bash")
    model.play(use, "Done.")
    stage.run("--yolo", "go on")
    assert (stage.project / "used").read_text() == value + "\n"
    assert model.requests[-1].results == ["[REDACTED:deploy]\n"]


def test_hooks_of_every_event_wait_for_trust_then_decide_and_are_audited(stage, model):
    (stage.project / ".teatro").mkdir()
    hooks = {event: [GUARD] for event in ("taskStart", "beforeTool", "afterTool", "taskEnd")}
    (stage.project / ".teatro/config.json").write_text(json.dumps({"hooks": hooks}))
    model.play(bash("touch made"), bash("touch deploy"), "Done.")
    stage.run("-y", "go on", expect=5)
    assert stage.json("audit", "--tool", "run_hooks") == []

    assert "failed with exit code 3" in stage.run("-y", "--trust", "go on").stderr
    assert (stage.project / "made").exists() and not (stage.project / "deploy").exists()
    assert all(told in model.requests[-1].body for told in (b"seen taskStart", b"seen afterTool", b"CI deploys"))
    assert [(entry["action"], entry["outcome"]) for entry in stage.json("audit", "--tool", "run_hooks")] == [
        ("taskStart: pass", "ok"),
        ("beforeTool: allow", "ok"),
        ("afterTool: pass", "ok"),
        ("beforeTool: deny", "ok"),
        ("taskEnd: error", "error"),
    ]


def test_rules_are_offered_only_for_tools_that_they_bind(stage):
    tools = {row["tool"] for row in stage.json("safety", "tool")}
    assert "bash" in tools and "run_hooks" not in tools


def test_git_reads_unasked_after_a_cd_but_not_in_a_nested_repository(stage, model):
    for folder in ("src", "nested/.git"):
        (stage.project / folder).mkdir(parents=True)
    model.play(bash("cd src"), bash("git status"), bash("git -C ../nested status"), "Done.")
    stage.run("-y", "go on", expect=5)
    assert [entry["approvedBy"] for entry in stage.json("audit")] == ["it only reads", "it only reads", ""]
    verdicts = [stage.json("safety", "check", "bash", f"cd {name} && git log") for name in ("src", "nested")]
    assert [verdict["action"] for verdict in verdicts] == ["allow", "ask"]
