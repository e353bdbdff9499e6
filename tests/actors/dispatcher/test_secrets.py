"""Ways by which a secret file might reach a worker's commands."""

import contextlib
import os
import sys

import pytest

from tests.support.model import bash
from tests.support.repository import git, write


def test_a_worker_gets_no_ignored_file_by_changing_the_rules_until_git_tracks_it(stage, model):
    write(stage.project, {"build/settings.yml": "private\n", "pool.ticket": "private\n"})
    model.play(bash("rm .gitignore; mkdir build; echo made > build/new"), "Done.")
    stage.run("--on", "pair", "--yolo", "tidy up")
    assert not (stage.project / ".gitignore").exists()
    model.play(bash("cat build/* *.ticket 2>/dev/null; true"), "Done.")
    stage.run("--on", "pair", "--yolo", "look around")
    assert model.requests[-1].results[0].split() == ["made"]
    git(stage.project, "add", "build/settings.yml")
    stage.run("--on", "pair", "--yolo", "look around")
    assert model.requests[-1].results[0].split() == ["made", "private"]


@pytest.mark.parametrize("by_stdin", [False, True])
def test_the_tickets_file_is_private_and_hidden_from_commands(stage, model, fleet, tmp_path, by_stdin):
    if by_stdin and sys.platform != "linux":
        pytest.skip("only Linux tells which file stdin is")
    with open(path := tmp_path / "pool", "w") as file:
        stage.finish(stage.start("invite", "worker", stdout=file))
    assert path.stat().st_mode & 0o777 == 0o600
    if by_stdin:
        worker = fleet.add("-", prefix=["sh", "-c", f'exec "$@" < {path}', "-"])
    else:
        worker = fleet.add(TEATRO_TICKET=str(path))
    model.play(bash(f"cat {path} 2>/dev/null | wc -c"), "Done.")
    stage.run("--on", worker.id, "--yolo", "look around")
    assert model.requests[-1].results[0].split()[0] == "0"
    if by_stdin:  # Without a sandbox, a command could open the worker's descriptors.
        with contextlib.suppress(PermissionError):
            assert os.readlink(f"/proc/{worker.pid}/fd/0") == os.devnull


def test_a_snapshot_leaves_out_what_the_sandbox_or_the_gate_keeps_secret(stage, model):
    secret = ("named", "dotfiles/gh/hosts.yml", "real-keys", "real-env", "sub/.vault-token", ".docker/config.json")
    write(stage.project, dict.fromkeys(secret, "private\n") | {"web/.yarnrc.yml": "npmAuthToken: private\n"})
    write(stage.project, {".docker/Dockerfile": "plain\n", ".yarnrc.yml": "plain\n", ".gitignore": ".env\n"})
    write(stage.project, {"real-keys": '{"private": "private"}', ".teatro/config.json": "{}"})
    (stage.project / ".teatro/keys.json").symlink_to("../real-keys")
    (stage.project / ".env").symlink_to("real-env")
    (store := stage.user_home / ".config/gh").parent.mkdir(exist_ok=True)
    store.symlink_to(stage.project / "dotfiles/gh")
    stage.env["KUBECONFIG"] = str(stage.project / "named")
    model.play(bash("grep -rlE 'private|plain' . --exclude-dir=.git | sort"), "Done.")
    try:
        stage.run("--on", "pair", "--yolo", "look around")
    finally:
        store.unlink()
    assert model.requests[-1].results[0].split() == ["./.docker/Dockerfile", "./.yarnrc.yml"]
