"""Which folders may be added, and what a task's options then say."""

import os

import pytest

from teatro.sdk.operations import Operations
from teatro_core.runtime.errors import UsageError
from teatro_lib.policy.paths import is_inside


@pytest.fixture
def resolve(tmp_path):
    folders = "user/.ssh user/.config user/code/app/.git user/code/app/src user/code/lib/src user/code/lib/.git/hooks"
    for name in [*folders.split(), "state/teatro/logs", "tools/bin"]:
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "user/code/to-home").symlink_to(tmp_path / "user")
    (tmp_path / "user/code/file").touch()
    variables = {"HOME": tmp_path / "user", "TEATRO_HOME": tmp_path / "state/teatro", "PATH": tmp_path / "tools/bin"}
    operations = Operations(tmp_path / "user/code/app", {name: str(path) for name, path in variables.items()}, None)
    return lambda names: operations.resolve("", {"add_dirs": names}, "git_status").options


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("/", "the whole disk"),
        ("~", "it is your home folder"),
        ("../to-home", "it is your home folder"),
        ("~/..", "it holds your home folder"),
        ("~/../state", "Teatro's home"),
        ("~/../state/teatro/logs", "Teatro's home"),
        ("~/.ssh", "may hold credentials"),
        ("~/.config", "may hold credentials"),
        ("..", "it holds the project"),
        ("/etc", "belongs to the system"),
        ("../lib/.git/hooks", "outside the sandbox"),
        ("~/../tools", "on your PATH"),
        ("../missing", "no such folder"),
        ("../file", "not a folder"),
        ("", "Name the folder"),
        (os.fsdecode(b"\xff"), "not plain UTF-8"),
    ],
)
def test_a_folder_is_refused_with_its_cause(resolve, name, cause):
    with pytest.raises(UsageError, match=cause):
        resolve([name])


def test_each_folder_counts_once_and_its_neighbours_stay_outside(resolve, tmp_path):
    options, library = resolve(["../lib/src", "src", "~/code/lib/", "../lib"]), f"{tmp_path}/user/code/lib"
    assert options.added_folders == resolve("../lib").added_folders == (library,)
    assert is_inside(library + "/new.py", options)
    assert not is_inside(library + "rary/new.py", options)


def test_no_setting_adds_a_folder(resolve, tmp_path):
    (tmp_path / "user/code/app/.teatro").mkdir()
    (tmp_path / "user/code/app/.teatro/config.json").write_text('{"addDirs": ["../lib"]}')
    with pytest.raises(UsageError, match="addDirs"):
        resolve([])
