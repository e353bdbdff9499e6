"""`git status` runs git in each submodule, under that one's settings."""

import subprocess

import pytest

from teatro_lib.policy.repository import git_program


@pytest.mark.parametrize("index", ["--index-version=2", "--index-version=4", "--split-index"])
def test_a_program_in_a_submodule_at_any_depth_is_found(tmp_path, index):
    def run(line):
        subprocess.run(["bash", "-ec", line], cwd=tmp_path, check=True, capture_output=True)

    commit = "-c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m x"
    run(f"for each in . a a/b; do git init -q $each; done; git -C a/b {commit}; git -C a add b; git -C a {commit}")
    run(f"git add a; git update-index {index}")
    assert git_program(str(tmp_path)) == ""
    run("git -C a/b config core.fsmonitor ./program")
    assert git_program(str(tmp_path)) == "a submodule, 'a/b', with `fsmonitor` in its git settings"
