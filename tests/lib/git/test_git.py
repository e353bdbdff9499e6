"""What older versions of git make of our settings. A wrapper gives the installed one their ways."""

import os
import shutil

import pytest

from teatro_core.runtime.errors import UsageError
from teatro_lib.git.changes import status
from teatro_lib.git.program import Git
from tests.support.repository import git, write


def wrapped(tmp_path, line):
    write(tmp_path, {"bin/git": f'#!/bin/sh\n{line}\nexec {shutil.which("git")} "$@"\n', "project/a": ""})
    (tmp_path / "bin/git").chmod(0o755)
    git(tmp_path / "project", "init", "-q")
    return Git(str(tmp_path / "project"), {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})


@pytest.mark.parametrize("way", ["unset GIT_CONFIG_COUNT", "exit 129"])
def test_a_git_that_would_ignore_the_guards_is_not_used(tmp_path, way):
    with pytest.raises(UsageError, match=r"needs git 2\.31"):
        status(wrapped(tmp_path, way))


def test_no_word_is_given_that_git_could_run_as_its_monitor(tmp_path):
    repository = wrapped(tmp_path, "")
    git(repository.root, "config", "core.fsmonitor", "planted")
    assert repository.run("config", "core.fsmonitor") == b"\n"
