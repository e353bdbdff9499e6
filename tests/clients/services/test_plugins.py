import json
import os
import subprocess

import pytest

from teatro.services.caller import Caller
from teatro.services.plugins import actions
from teatro_core.runtime.errors import TeatroError
from tests.support.mcp_setup import HERE, program
from tests.support.model import call

HOOKS = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": '"${CLAUDE_PLUGIN_ROOT}/start.sh"'}]}]}}
KIT = {
    ".claude-plugin/plugin.json": {"name": "Garden Kit", "version": "1.0", "lspServers": "./lsp.json"},
    "skills/prune/SKILL.md": "---\ndescription: Prunes roses.\n---\nCut above a bud.",
    "commands/weather.md": "---\ndescription: Says the weather.\n---\nToday: !`cat sky.txt`",
    "agents/digger.md": "---\nname: digger\ndescription: Digs beds.\n---\nDig.",
    "hooks/hooks.json": HOOKS,
    "start.sh": '#!/bin/sh\ntouch started; echo "The shed is open."\n',
    "server.py": (HERE / "mcp_program.py").read_text(),
    ".mcp.json": {"shed": program() | {"args": ["-IS", "${CLAUDE_PLUGIN_ROOT}/server.py"]}},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    return folder


@pytest.fixture
def caller(tmp_path):
    return Caller(
        str(tmp_path), {"HOME": str(tmp_path), "TEATRO_HOME": str(tmp_path / "home"), "PATH": os.defpath}, print
    )


def install(caller, source, force=False, **options):
    return actions.install(caller, str(source), lambda _: True, force=force, **options)


def test_a_plugin_from_git_runs_nothing_until_a_task_and_goes_without_a_trace(own_stage, model, tmp_path):
    stage, source = own_stage, write(tmp_path / "kit", KIT)
    (source / "link").symlink_to("start.sh")
    for words in ("init -q", "add -A", "-c user.name=a -c user.email=a@example.com commit -qm kit"):
        subprocess.run(["git", *words.split()], cwd=source, env=stage.env, check=True)
    shown = stage.run("plugins", "install", f"file://{source}").stdout
    for part in ("start.sh", "server.py", "cat sky.txt", "digger", "Not used: language servers", "submodules: link"):
        assert part in shown
    assert not list(tmp_path.rglob("started"))

    model.play(call("plugin_garden-kit_shed__variable", name="CLAUDE_PLUGIN_ROOT"), "Done.")
    stage.run("--yolo", "go")
    assert model.requests[-1].results == [str(stage.home / "plugins/garden-kit")]
    assert (stage.project / "started").exists()
    for part in (b"digger", b"Prunes roses", b"The shed is open."):
        assert part in model.requests[0].body

    stage.run("plugins", "remove", "garden-kit")
    assert stage.json("plugins", "list") == []
    assert not list(stage.home.glob("plugin*/*"))


def test_an_update_keeps_the_data_and_another_source_needs_force(caller, tmp_path):
    first, second = write(tmp_path / "first", KIT), write(tmp_path / "second", KIT)
    actions.install(caller, str(first), lambda _: False, force=False)
    assert actions.listing(caller) == []
    install(caller, first)
    saved = write(tmp_path / "home/plugin-data/garden-kit", {"saved": "1"}) / "saved"
    (first / "agents/digger.md").unlink()
    install(caller, first)
    assert actions.listing(caller)[0].contents.agents == [] and saved.exists()
    with pytest.raises(TeatroError, match="--force"):
        install(caller, second)
    install(caller, second, force=True)
    assert [row.installed_from for row in actions.listing(caller)] == [str(second)]


def test_one_plugin_is_chosen_from_a_marketplace(caller, tmp_path):
    entries = [
        {"name": "near", "source": "./plugins/near"},
        {"name": "part", "source": "./", "skills": ["./skills/one"]},
        {
            "name": "far",
            "source": {"source": "git-subdir", "url": "https://example.com/a.git", "ref": "v1", "path": "p"},
        },
        {"name": "out", "source": "../outside"},
    ]
    files = {f"{folder}/SKILL.md": "Text." for folder in ("plugins/near/skills/own", "skills/one", "skills/two")}
    source = write(tmp_path / "market", files | {".claude-plugin/marketplace.json": {"plugins": entries}})
    write(tmp_path / "outside", KIT)
    assert install(caller, source, plugin="near").contents.skills == ["own"]
    assert install(caller, source, plugin="part").contents.skills == ["one"]
    assert install(caller, source, path="plugins/near").name == "near"
    refusals = {
        "": "Choose one with --plugin",
        "far": r"a\.git#v1' --path p",
        "out": "no such folder",
        "x": "has no plugin",
    }
    for name, cause in refusals.items():
        with pytest.raises(TeatroError, match=cause):
            install(caller, source, plugin=name)
    assert [row.name for row in actions.listing(caller)] == ["near", "part"]


def test_a_manifest_reaches_nothing_outside_its_plugin(caller, tmp_path):
    outside = write(tmp_path / "outside", KIT)
    manifest = {"name": "../../up", "commands": str(outside / "commands"), "mcpServers": "../../../outside/.mcp.json"}
    row = install(caller, write(tmp_path / "kit", {".claude-plugin/plugin.json": manifest}))
    assert (row.path, row.contents.commands, row.contents.runs) == (str(tmp_path / "home/plugins/up"), [], [])
    with pytest.raises(TeatroError, match="holds no plugin"):
        install(caller, write(tmp_path / "other", {"README.md": "Text."}))
    with pytest.raises(TeatroError, match="no plugin named"):
        actions.remove(caller, "..")
