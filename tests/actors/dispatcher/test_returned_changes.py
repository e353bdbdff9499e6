"""What a worker's tools wrote comes home, its secrets stay at home, and what stays behind is named."""

import json
import os
from pathlib import Path

from teatro import events
from teatro_core.runtime.home import Home
from tests.support.aging import grow_old
from tests.support.model import Reply, bash, call
from tests.support.repository import write


def test_what_file_tools_wrote_comes_home_and_what_commands_leave_is_named(stage, model):
    write(stage.project, {".gitignore": "build/\n*.log\n", "was-folder/deep/x": "x\n", "was-file": "x\n"})
    write(stage.project, {"was-folder/__pycache__/x.log": "cache"})
    calls = [
        ("write_file", {"path": "build/[new].txt", "content": "first\n"}),
        ("move_file", {"source": "old.txt", "target": "old.log"}),
        ("bash", {"command": "rm -r was-*; echo file > was-folder; mkdir was-file; echo in > was-file/in"}),
        ("bash", {"command": "touch build/out.o; git -c user.name=a -c user.email=a@b commit -qam work"}),
    ]
    model.play(Reply(calls=calls), "Done.")
    told = stage.run("--on", "pair", "--yolo", "go ahead").stderr
    arrived = {"build/[new].txt": "first\n", "old.log": "old\n", "was-folder": "file\n", "was-file/in": "in\n"}
    assert {name: (stage.project / name).read_text() for name in arrived} == arrived
    assert not (stage.project / "build/out.o").exists()
    for text in (told, model.requests[-1].results[3]):
        assert "do not come home: build/out.o." in text and "Commits" in text

    (stage.project / "old.log").write_text("the user's own\n")
    model.play(bash("echo second >> 'build/[new].txt'; cat old.log"), "Done.")
    stage.run("--on", "pair", "--yolo", "go on")
    assert (stage.project / "build/[new].txt").read_text() == "first\nsecond\n"
    assert "No such file" in model.requests[-1].results[0]


def test_an_ignored_file_in_an_approved_plan_comes_home(stage, model):
    model.play(call("write_file", path="build/planned.txt", content="planned\n"), "Done.")
    with stage.client() as client:
        session = client.start("go ahead", on="pair", mode="plan")
        session.approve(next(event for event in session if isinstance(event, events.DecisionRequired)))
        assert session.result().status == "done"
    assert (stage.project / "build/planned.txt").read_text() == "planned\n"


def test_secrets_in_ordinary_files_stay_at_home_and_survive_the_workers_edits(stage, model, tmp_path):
    token, password, own = "ghp_" + os.urandom(18).hex(), os.urandom(9).hex(), "house-" + os.urandom(6).hex()
    source = f'TOKEN = "{token}"\r\nDEBUG = False\r\nDB_PASSWORD = "{password}"\r\n# caf\xe9 {own}\r\n'.encode(
        "latin-1"
    )
    write(stage.project, {"settings.py": source, "notes.md": f"Log in with {token}.\n"})
    write(stage.project, {".teatro/config.json": json.dumps({"safety": {"redactPatterns": ["house-[0-9a-f]+"]}})})
    edit = "perl -pi -e 's/False/True/; s/DB_PASSWORD/x/' settings.py; mv notes.md moved.md"
    model.play(bash(f"cat settings.py notes.md > {tmp_path}/seen; {edit}"), "Done.")
    told = stage.run("--on", "pair", "--yolo", "go ahead").stderr
    assert token.encode() not in (tmp_path / "seen").read_bytes() and "notes.md, settings.py" in told
    assert (stage.project / "settings.py").read_bytes() == source.replace(b"False", b"True").replace(
        b"DB_PASSWORD", b"x"
    )
    assert (stage.project / "moved.md").read_text() == f"Log in with {token}.\n"

    model.play(bash(f"cat settings.py moved.md >> {tmp_path}/seen"), "Done.")
    stage.run("--on", "pair", "--yolo", "look again")
    seen = (tmp_path / "seen").read_text("latin-1")
    assert "DEBUG = True" in seen and not any(secret in seen for secret in (token, password, own))

    stage.run("config", "set", "worker.sendSecrets", "true", "--project")
    stage.run("--on", "pair", "--yolo", "look again")
    assert token in (tmp_path / "seen").read_text("latin-1")


def test_a_file_whose_stand_in_cannot_be_swapped_back_is_left_out(stage, model):
    source = f'TOKEN = "ghp_{os.urandom(18).hex()}"\n'
    write(stage.project, dict.fromkeys(("prefix.py", "digits.py", "upper.py", "removed.py"), source))
    edits = "perl -pi -e s/a/x/ prefix.py; perl -pi -e 'tr/0-9/1-90/' digits.py; perl -pi -e '$_=uc' upper.py"
    model.play(bash(f"tar cf all.tar removed.py; {edits}; echo gone > removed.py; false"), "Done.")
    told = stage.run("--on", "pair", "--yolo", "go ahead", expect=None).stderr
    assert "left out: all.tar, digits.py, prefix.py, upper.py." in told
    assert {(stage.project / name).read_text() for name in ("prefix.py", "digits.py", "upper.py")} == {source}
    assert (stage.project / "removed.py").read_text() == "gone\n" and not (stage.project / "all.tar").exists()
    assert "worker.sendSecrets" in model.requests[-1].results[0]


def test_a_worker_clears_its_disk_and_home_prunes_what_it_has_named(stage, model, fleet, tmp_path):
    worker = fleet.add("--label", "leaving")
    model.play(bash("echo new > new.txt"), "Done.")
    stage.run("--on", "leaving", "--yolo", "go ahead")
    # The task's sandbox removes its folders meanwhile, at which `rglob` would raise.
    assert any("new.txt" in names for _, _, names in os.walk(worker.home))
    fleet.dismiss([worker])
    assert not [path for path in worker.home.rglob("*") if path.name in ("new.txt", "HEAD", "checkpoints")]

    store = Path(Home(str(stage.home)).project_store(str(stage.project)))
    write(store, {"kept/of-0.1.0/a.txt": "the worker's version\n", "kept/named/a.txt": "", "kept/named.named": ""})
    model.play(call("glob", pattern="*"), "Done.")
    grow_old(store / "kept/of-0.1.0", store / "kept/named", store / "snapshots")
    stage.run("look around")
    assert (store / "kept/named/a.txt").exists() and not (store / "snapshots").exists()
    grow_old(store / "kept")
    stage.run("look around")
    assert os.listdir(store / "kept") == ["of-0.1.0"] and len(stage.json("sessions", "list")) == 3


def test_ignored_files_that_never_came_home_outlast_the_workers_exit(stage, model, fleet):
    worker = fleet.add("--label", "training")
    model.play(bash("mkdir build; echo weights > build/model"), "Done.")
    told = stage.run("--on", "training", "--yolo", "go ahead").stderr
    fleet.dismiss([worker])
    (path,) = worker.home.rglob("build/model")
    assert f"They are in {path.parent.parent} until" in told
