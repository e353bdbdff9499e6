"""Times what looks at every file, in a project of 20,000: `python -m tests.bench.wide_project FOLDER [--only KIND]`.

The model answers at once and each check is an `echo`, so all of the time is Teatro's own. Each task is a new session.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.bench.copies import SETTLE_SECONDS
from tests.support import stage as stages
from tests.support.fleet import Fleet
from tests.support.model import ModelServer, bash, call
from tests.support.repository import git, make_repository, write

SHAPE = (20, 20, 50)
CHANGED = "package0/part0_3/module0.py"
ADD_A_LINE = bash(f"echo 'MORE = 1' >> {CHANGED}")


def timed(stage, *arguments):
    began = time.perf_counter()
    output = stage.json(*arguments, "--yolo")
    return time.perf_counter() - began, output


def set_checks(stage, kinds):
    write(stage.user_home, {".teatro/config.json": json.dumps({"quality": {kind: f"echo {kind}" for kind in kinds}})})


def checked(stage, kinds):
    set_checks(stage, kinds)
    stage.model.play(ADD_A_LINE, "Done.")
    seconds, result = timed(stage, "Add a line")
    assert [check["status"] for check in result["checks"]] == ["passed"] * len(kinds), result
    return seconds


def subagent(stage):
    def act(request):
        if request.results:
            return "Done."
        return ADD_A_LINE if "You are a subagent" in str(request["messages"]) else call("subagent_general", query="Add")

    set_checks(stage, ())
    before = (stage.project / CHANGED).read_text()
    stage.model.play(act)
    seconds, _ = timed(stage, "Have a line added")
    assert (stage.project / CHANGED).read_text() == before + "MORE = 1\n"
    return seconds


def fanout(stage):
    seconds, results = timed(stage, "fanout", "--command", "echo {}", "1", "2")
    assert [result["status"] for result in results] == ["done", "done"], results
    return seconds


KINDS = {
    "lint": partial(checked, kinds=["lint"]),
    "checks": partial(checked, kinds=["lint", "test", "typecheck"]),
    "subagent": subagent,
    "fanout": fanout,
}


def measure(stage, kind, rounds):
    times = []
    for _ in range(rounds):
        time.sleep(SETTLE_SECONDS)
        times.append(KINDS[kind](stage))
    print(f"{kind}: {statistics.median(times):.2f} s ({', '.join(f'{each:.2f}' for each in times)})", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="keeps the repository between runs")
    parser.add_argument("--teatro", default=stages.TEATRO)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=KINDS)
    given = parser.parse_args()
    stages.TEATRO, project = given.teatro, given.folder.resolve() / "wide-repository"
    make_repository(project, *SHAPE)
    with tempfile.TemporaryDirectory(dir=given.folder.resolve()) as home, contextlib.ExitStack() as stack:
        stack.callback(git, project, "checkout", "--", CHANGED)
        stage = stages.Stage(Path(home, "user"), project, ModelServer())
        stack.callback(stage.stop)
        del stage.env["TEATRO_DEBUG"]
        stage.model.play(bash("touch build/mark"), "Done.")
        stage.run("--yolo", "Take the project's first checkpoint")
        for kind in [given.only] if given.only else KINDS:
            if kind == "fanout":  # Its first round also sends the project to the worker.
                fleet = Fleet(stage, Path(home, "workers"))
                stack.callback(fleet.dismiss, fleet.processes)
                fleet.add()
            measure(stage, kind, given.rounds)


if __name__ == "__main__":
    main()
