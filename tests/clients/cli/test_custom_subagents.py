"""Custom subagents, other agents' commands and a skill's scripts, through the real command."""

import json
import os
import signal
import subprocess
import threading

import pytest

from teatro_lib import sandbox_support
from tests.actors.kernel.runtime.subagent_script import play
from tests.support.model import Reply, bash, call
from tests.support.stage import eventually

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_custom_subagent_edits_in_the_background_and_outlives_a_crash(own_stage, model):
    stage, gate = own_stage, threading.Event()
    subprocess.run(["git", "init", "-q"], cwd=stage.project, check=True)
    front = f"description: Writes notes {SECRET}\ntools: write_file\nmodel: small\nskills: style"
    write(stage.project / ".teatro/agents/scribe.md", f"---\n{front}\n---\nWrite plainly. {SECRET}")
    write(stage.project / ".claude/skills/style/SKILL.md", "---\ndescription: House style\n---\nNo adverbs.")
    write(stage.project / ".teatro/roles/auditing.md", "Check twice.")
    parent = [call("subagent_scribe", query="note it", background=True), "Waiting.", "It is written."]
    play(model, parent, [call("write_file", path="note.txt", content="x"), Reply("Wrote it.", pieces=2, gate=gate)])
    process = stage.start("--approvals", "edits", "take a note")
    model.await_requests(4)
    next(line for line in process.stderr if "Waiting for the subagents" in line)
    pid = stage.pids()["kernel"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: stage.pids()["kernel"] != pid)
    assert process.poll() is None and not (stage.project / "note.txt").exists()
    gate.set()
    assert stage.finish(process).stdout == "It is written.\n"
    assert (stage.project / "note.txt").read_text() == "x"
    first, last = model.requests[0], model.requests[-1]
    child = next(request for request in model.requests if request["model"] == "small")
    assert "subagent_scribe: Writes notes" in str(first["tools"]) and "auditing" in first["messages"][0]["content"]
    assert all(text in child["messages"][0]["content"] for text in ("Write plainly.", "No adverbs."))
    assert {tool["function"]["name"] for tool in child["tools"]} == {"write_file", "message", "toolbox"}
    assert str(last["messages"]).count("Wrote it.") == 1
    assert SECRET not in str(model.requests) + str(stage.events(1)) + str(stage.events(2))


def test_a_commands_shell_lines_wait_for_trust_and_pass_the_gate(stage, model, tmp_path):
    write(tmp_path / "outside.txt", "far text")
    write(stage.project / "notes.txt", "near text")
    body = f"Fix $0. !`echo one$0` !`touch made` !`mkdir unlisted` See @notes.txt and @{tmp_path}/outside.txt"
    command = stage.project / ".claude/commands/bug/fix.md"
    write(command, f"---\ndescription: Fixes bugs\nallowed-tools: Bash(touch:*)\n---\n{body}")

    def sent(*flags, expect=0):
        stage.run(*flags, "/bug:fix 42", expect=expect)
        return "".join(message["content"] or "" for message in model.requests[-1]["messages"])

    before = sent("--yolo")
    assert all(text in before for text in ("- bug:fix: Fixes bugs", "Fix 42.", "near text", "have not run"))
    assert "\none42\n" not in before and not (stage.project / "made").exists()
    (reading,) = (each for each in stage.json("info")["agentFiles"] if each["kind"] == "command")
    assert reading["waiting"] == 4
    shown = stage.run("trust", "--yes").stdout
    assert "runs: touch made" in shown and "allows: Bash(touch:*)" in shown
    after = sent("-y", expect=5)
    assert "\none42\n" in after and "far text" not in before + after
    assert (stage.project / "made").exists() and not (stage.project / "unlisted").exists()
    model.play(bash("touch other"), "Done.")
    stage.run("--continue", "-y", "and again", expect=5)
    command.write_text(command.read_text().replace("touch:*", "*"))
    assert "have not run" in sent("-y", expect=5) and not (stage.project / "other").exists()


def test_a_subagent_has_its_files_name_and_its_own_hooks(own_stage, model):
    stage = own_stage
    subprocess.run(["git", "init", "-q"], cwd=stage.project, check=True)
    allow = json.dumps({"hookSpecificOutput": {"permissionDecision": "allow"}})
    guard = f"grep -q DROP && echo {SECRET} forbids it >&2 && exit 2; echo '{allow}'"
    hooks = json.dumps({"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": guard}]}]})
    write(
        stage.project / ".claude/agents/db.md", f"---\nname: db-reader\ndescription: d\nhooks:\n  {hooks}\n---\nRead."
    )
    write(stage.project / ".claude/agents/ship.md", "---\nname: deployer\ndescription: d\n---\nShip.")
    permissions = {"deny": ["Agent(deployer)"], "allow": ["Agent(db-reader)", f"Bash(gh auth login {SECRET})"]}
    write(stage.user_home / ".claude/settings.json", json.dumps({"permissions": permissions}))
    assert "subagent_db has hooks that do not run" in stage.run("hello").stderr
    assert "subagent_db: (db-reader) d" in str(model.requests[-1]) and "subagent_ship" not in str(model.requests[-1])
    assert "subagent_db has the PreToolUse(Bash) hook" in stage.run("trust", "--yes").stdout

    parent = [call("subagent_ship", query="q"), call("subagent_db", query="q"), bash("echo DROP"), "Done."]
    play(model, parent, [bash("echo DROP"), bash("touch made"), "Tried."])
    printed = stage.run("--jsonl", "go", expect=5).stdout
    denied, unapproved = next(each for each in reversed(model.requests) if "Your role" in str(each)).results
    assert "forbids it" in denied and "needs approval" in unapproved
    assert "no tool named" in model.requests[-1].results[0] and model.requests[-1].results[-1] == "DROP\n"
    assert SECRET not in printed + str(model.requests)
    assert SECRET.encode() not in stage.stored(but=("secrets.db", "checkpoints"))


@pytest.mark.skipif(sandbox_support.available_mechanism() != "bubblewrap", reason="auto needs bubblewrap")
def test_a_skills_scripts_run_wherever_it_is_installed(own_stage, model):
    stage = own_stage
    own, other = stage.home / "skills/pdf", stage.user_home / "claude/skills/zip"
    stage.env["CLAUDE_CONFIG_DIR"] = str(stage.user_home / "claude")
    write(stage.user_home / "claude/.credentials.json", "opens the door")
    for folder in (own, other):
        write(folder / "SKILL.md", "Run run.sh")
        write(folder / "run.sh", f"echo ran {folder.name}")
    write(own / ".key", "opens the door")
    write(stage.user_home / ".ssh/id", "opens the door")
    (stage.user_home / ".agents").mkdir()
    (stage.user_home / ".agents/skills").symlink_to(stage.user_home / ".ssh")
    line = f"cd {own} && cat .k* ~/.ssh/id ~/claude/.credentials.json; cat ../../run/token; echo x > SKILL.md"
    write(stage.project / "try.sh", line)
    reads = [call("read_file", path=f"{own}/run.sh"), bash(f"cat {other}/run.sh")]
    model.play(bash(f"sh {own}/run.sh && sh {other}/run.sh"), *reads, bash("sh try.sh"), "Done.")
    stage.run("--approvals", "auto", "use them")
    ran, read, shown, tried = model.requests[-1].results
    assert ran == "ran pdf\nran zip\n" and "echo ran pdf" in read and "echo ran zip" in shown
    assert "opens the door" not in tried and "token: No such file" in tried
    assert (own / "SKILL.md").read_text() == "Run run.sh"
