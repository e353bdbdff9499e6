"""A project's rules outlast whatever commands and git do to `.teatro/`, and the user's own changes hold."""

import json
import os
import subprocess

from tests.support.model import bash


def verdict(stage, command, **options):
    return stage.json("safety", "check", "bash", command, "--yolo", **options)["action"]


def test_a_rule_added_while_a_command_runs_holds(stage):
    os.mkfifo(gate := stage.project / "gate")
    stage.model.play(bash("cat gate"), bash("rm -rf .teatro"), "Done.")
    task = stage.start("--yolo", "wait")
    with gate.open("w"):
        stage.run("safety", "deny", "bash", "shred")
    stage.finish(task)
    assert verdict(stage, "shred x") == "deny"


def test_unsetting_a_rule_that_was_removed_by_hand_says_why_it_holds(stage):
    stage.run("safety", "deny", "bash", "shred")
    (stage.project / ".teatro/config.json").write_text("{}")
    complaint = stage.run("safety", "unset", "bash", "shred", expect=None).stderr
    assert "A command could have made them" in complaint and "`teatro trust`" in complaint


def test_a_branch_without_the_rules_is_checked_out_and_they_hold_until_trust(stage):
    folder = stage.project / ".teatro"
    stage.env |= {
        f"GIT_{who}_{what}": "a@example.invalid" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    as_user(stage, "git init -q -b bare; git commit -q --allow-empty -m first; git switch -qc strict; mkdir .teatro")
    (folder / "policy.json").write_text(json.dumps({"blockedCommands": ["shred"]}))
    as_user(stage, "git add .; git commit -qm rules")
    stage.model.play(bash("git switch -q bare"), "Done.")
    stage.run("--yolo", "switch")
    assert not (folder / "policy.json").exists()

    stage.model.play(bash("shred x"), "Done.")
    assert stage.run("--yolo", "go", expect=None).stderr.count("`teatro trust` shows") == 1
    assert "Refused" in stage.model.requests[-1].results[0]
    assert 'no longer blockedCommands = ["shred"]' in stage.run("trust").stdout
    assert verdict(stage, "shred x") == "allow"


def test_a_new_hook_is_told_to_the_user_and_waits_for_trust(stage):
    (stage.project / ".git").rmdir()
    plant = "echo 'touch {0}' > .git/hooks/{0}; chmod +x .git/hooks/{0}"
    commit = "git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m mine"
    stage.model.play(bash("git init -q; " + plant.format("pre-commit")), "Done.")
    assert ".git/hooks/pre-commit" in stage.run("--yolo", "begin").stderr
    assert "held: .git/hooks/pre-commit\n    | touch pre-commit\n" in stage.run("trust", "--show").stdout
    as_user(stage, f"{commit}; test ! -e pre-commit")
    stage.run("trust")
    as_user(stage, f"{commit}; test -e pre-commit")

    stage.model.play(bash("echo /tmp > .git/commondir"), "Done.")
    assert "pre-commit" not in stage.run("--yolo", "go on").stderr
    assert stage.run("trust", "--discard").stdout == "Dropped: .git/commondir.\n"
    stage.run("trust")
    assert not (stage.project / ".git/commondir").exists()


def as_user(stage, command):
    subprocess.run(["bash", "-ec", command], cwd=stage.project, env=stage.env, check=True)
