import fcntl
import os

from teatro_actors.executor.copies.finishing import throw_away
from tests.support.repository import write
from tests.support.stage import eventually


def test_a_removal_finishes_one_that_was_killed_and_leaves_one_that_still_runs(tmp_path):
    write(tmp_path, dict.fromkeys(("copy/file", ".trash/killed/0/file", ".trash/running/0/file"), "x"))
    running = os.open(tmp_path / ".trash/running", os.O_RDONLY)
    fcntl.flock(running, fcntl.LOCK_EX)
    throw_away([str(tmp_path / "copy")], str(tmp_path))
    os.close(running)
    assert os.listdir(tmp_path) == [".trash"]
    eventually(lambda: os.listdir(tmp_path / ".trash") == ["running"])
