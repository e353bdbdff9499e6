"""Other agents' sign-ins stay out of reach of tools and of commands, wherever they are kept."""

import pytest

from teatro_lib import sandbox_support
from tests.support.model import bash, call
from tests.support.stage import eventually

SIGN_IN = "opens the door"
pytestmark = pytest.mark.skipif(sandbox_support.available_mechanism() != "bubblewrap", reason="needs bubblewrap")


def test_no_tool_or_command_reads_another_agents_sign_in(own_stage, model):
    stage, user = own_stage, own_stage.user_home
    stage.env |= {"CLAUDE_CONFIG_DIR": f"{user}/work,old", "CODEX_HOME": "codex"}
    usual = (".claude/.credentials.json", ".claude.json", ".claude/backups/.claude.json.backup.1", "dotfiles/auth")
    files = [user / name for name in (*usual, "work,old/.credentials.json", "work,old/.claude.json")]
    files += [stage.project / "codex/auth.json", stage.project / "codex/.credentials.json"]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'{{"note": "{SIGN_IN}"}}')
    stage.home.mkdir(exist_ok=True)
    (stage.home / "config.json").write_text('{"tools": {"allowedBasePaths": ["~"]}}')
    (user / ".codex").mkdir()
    (user / ".codex/auth.json").symlink_to(user / "dotfiles/auth")
    (user / "work,old/notes").write_text("opens the window")
    (stage.project / "try.sh").write_text(f"cat {' '.join(map(str, files))} {user}/work,old/notes")
    reads = [call("read_file", path=str(file)) for file in files]
    searches = [call("grep", pattern="opens the", path=str(folder)) for folder in (user / "work,old", stage.project)]
    model.play(*reads, *searches, bash("sh try.sh"), "Done.")
    stage.run("--yolo", "read them all", expect=5)
    results = model.requests[-1].results
    assert len(results) == len(files) + 3
    assert [result for result in results if SIGN_IN in result] == []
    assert "opens the window" in results[-3] and "opens the window" in results[-1]


def test_a_sign_in_that_is_renewed_is_hidden_again_from_a_running_command(own_stage, model):
    stage = own_stage
    replaced, made = stage.user_home / ".claude.json", stage.user_home / ".codex/auth.json"
    replaced.write_text("{}")
    waits = [f"while cat {file}; do sleep 0.05; done" for file in (replaced, made)]
    script = ["touch started", "until [ -e renewed ]; do sleep 0.05; done", *waits]
    (stage.project / "try.sh").write_text("\n".join(script))
    model.play(bash("export KEPT=yes; sh try.sh >/dev/null"), bash(f"echo $KEPT; cat {replaced}"), "Done.")
    process = stage.start("--yolo", "keep reading")
    eventually((stage.project / "started").exists)
    made.parent.mkdir()
    for file in (replaced, made):
        (stage.user_home / "new").write_text(SIGN_IN)
        (stage.user_home / "new").replace(file)
    (stage.project / "renewed").touch()
    stage.finish(process)
    during, after = model.requests[-1].results
    assert during.count("Permission denied") == 2
    assert after.startswith("yes\n") and "Permission denied" in after
