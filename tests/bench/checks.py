"""Times a task that changes one file of 20,000, with the checks after it: `python -m tests.bench.checks FOLDER`.

The model answers at once and each check is an `echo`, so all of the time is Teatro's own. Each task is a new session.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import stage as stages
from tests.support.model import ModelServer, bash
from tests.support.repository import git, make_repository, write

SHAPE = (20, 20, 50)
CHANGED = "package0/part0_3/module0.py"
PAUSE_SECONDS = 2  # What a task leaves to the background must not fall into the next one's time.


def once(stage, kinds):
    write(stage.user_home, {".teatro/config.json": json.dumps({"quality": dict.fromkeys(kinds, "echo fine")})})
    stage.model.play(bash(f"echo 'MORE = 1' >> {CHANGED}"), "Done.")
    began = time.perf_counter()
    result = json.loads(stage.run("--yolo", "--json", "Add a line").stdout)
    seconds = time.perf_counter() - began
    assert [check["status"] for check in result["checks"]] == ["passed"] * len(result["checks"]) != [], result
    time.sleep(PAUSE_SECONDS)
    return seconds


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="keeps the repository between runs")
    parser.add_argument("--teatro", default=stages.TEATRO)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    stages.TEATRO, project = given.teatro, given.folder.resolve() / "checked-repository"
    make_repository(project, *SHAPE)
    with tempfile.TemporaryDirectory(dir=given.folder.resolve()) as home:
        stage = stages.Stage(Path(home), project, ModelServer())
        del stage.env["TEATRO_DEBUG"]
        try:
            stage.model.play(bash("touch build/mark"), "Done.")
            stage.run("--yolo", "Take the project's first checkpoint")
            time.sleep(PAUSE_SECONDS)
            print(f"A linter, the first time: {once(stage, ['lint']):.2f} s")
            for name, kinds in (("A linter", ["lint"]), ("Tests", ["test"])):
                times = [once(stage, kinds) for _ in range(given.rounds)]
                print(f"{name}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")
        finally:
            stage.stop()
            git(project, "checkout", "--", CHANGED)


if __name__ == "__main__":
    main()
