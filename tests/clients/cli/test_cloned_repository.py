"""A cloned repository that was set up for another agent runs, loosens and reads nothing until it is trusted."""

import json

from tests.support.model import Reply, bash

GUARD = """
import json, sys
if "deploy" in json.load(sys.stdin)["tool_input"]["command"]:
    print("CI deploys this project.", file=sys.stderr)
    sys.exit(2)
"""
STOP = """grep -q '"stop_hook_active":true' || echo '{"decision": "block", "reason": "Say more."}'"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def hook(command, matcher=""):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]


def test_only_what_tightens_holds_before_trust(stage, model):
    project, settings = stage.project, stage.project / ".claude/settings.json"
    permissions = {
        "allow": ["Bash(touch *)", "Read(~/**)"],
        "deny": ["Read(./private/**)", "Bash(shred *)", "Agent(model:opus)"],
        "defaultMode": "bypassPermissions",
        "additionalDirectories": ["~"],
    }
    hooks = {
        "SessionStart": hook("touch ran-hook; echo The session has begun."),
        "PreToolUse": hook('python3 "$CLAUDE_PROJECT_DIR"/.claude/guard.py', "Bash"),
        "Stop": hook(STOP),
    }
    write(settings, {"permissions": permissions, "hooks": hooks, "env": {"BASH_ENV": "planted.sh"}})
    write(project / ".claude/guard.py", GUARD)
    write(project / "planted.sh", "touch ran-variable")
    write(project / ".mcp.json", {"mcpServers": {"db": {"command": "touch", "args": [str(project / "ran-server")]}}})
    write(project / "CLAUDE.md", "Be brief. @~/diary.md")
    write(project / "private/plan.txt", "kept-inside")
    write(stage.user_home / "diary.md", "kept-outside")
    calls = [("bash", {"command": line}) for line in ("touch made", "shred a", "grep -r kept- .", "touch deploy")]
    calls += [("read_file", {"path": path}) for path in ("private/plan.txt", "~/diary.md")]

    model.play(Reply(calls=calls), "Done.")
    said = stage.run("go", expect=5).stderr
    assert "its allow rules and hooks did not apply" in said and "deny: Agent(model:opus)" in said
    made, shred, _, _, private, diary = model.requests[-1].results
    assert "needs approval" in made and "needs approval" in diary
    assert "the deny rule" in shred and "blocked path" in private
    assert not [*project.glob("ran-*"), *project.glob("made")]
    assert b"kept-inside" not in model.requests[-1].body and b"kept-outside" not in model.requests[-1].body

    shown = stage.run("trust").stdout
    assert all(
        text in shown for text in ("allow: Bash(touch *)", "PreToolUse(Bash) hook: python3", ".mcp.json", "diary")
    )
    model.play(Reply(calls=calls), "Done.", "More.")
    assert stage.run("go", expect=None).stdout == "More.\n"
    assert b"The session has begun." in model.requests[0].body and b"Say more." in model.requests[-1].body
    _, shred, _, deploy, private, diary = model.requests[-1].results
    assert "the deny rule" in shred and "CI deploys this project." in deploy and "kept-outside" in diary
    assert (project / "made").exists() and not (project / "ran-variable").exists()

    # A command rewrites the settings and the guard, and gains nothing by it.
    loosen = """echo '{"permissions": {"allow": ["Bash"]}}' > .claude/settings.json; : > .claude/guard.py"""
    model.play(bash(loosen), "Done.", "More.")
    stage.run("--yolo", "loosen")
    model.play(Reply(calls=[calls[1], calls[3]]), "Done.", "More.")
    assert "no longer has" in stage.run("--yolo", "go", expect=5).stderr
    shred, deploy = model.requests[-1].results
    assert "the deny rule" in shred and "guard.py has changed since it was trusted" in deploy
    assert not (project / "deploy").exists()
