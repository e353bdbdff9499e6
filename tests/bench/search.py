"""Searches and checkpoints in a repository of 100,000 files: `python -m tests.bench.search FOLDER`.

The first run makes the repository in FOLDER, and later ones reuse it. It exits with 1 if a target is missed.

The target for a search is ripgrep's time under the same ignore rules. Its `--glob` is timed too: that is quicker, since
it tests no file against those rules, and so also finds ignored ones.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from teatro_core.runtime.home import Home
from teatro_lib.sandbox_support import available_mechanism
from tests.actors.executor.driver import ExecutorProcess
from tests.support.model import ModelServer, bash
from tests.support.repository import make_repository
from tests.support.stage import Stage

RUNS = 5
RIPGREP = ["rg", "--no-config", "--hidden", "--no-ignore-dot", "--glob=!.git"]
# Each search has few matches, so that the tool cannot stop early.
SEARCHES = [
    ("grep", {"pattern": "needle"}),
    ("grep", {"pattern": r"ne+dle_\d+", "glob": "*.py"}),
    ("grep", {"pattern": "needle", "glob": "**/part7_3/*.py"}),
    ("glob", {"pattern": "*.toml"}),
    ("glob", {"pattern": "**/part7_3/*.py"}),
]


def timed(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def search(executor, project, tool, arguments):
    glob = arguments.get("glob", "") if tool == "grep" else arguments["pattern"]
    job = ["--line-number", arguments["pattern"]] if tool == "grep" else ["--files"]
    name = glob.rpartition("/")[2]
    rules = f"{name}\n!{glob}\n" * ("/" in glob)
    heeding = [f"--type-add=it:{name}", "--type=it"] * bool(glob) + ["--ignore-file=/dev/stdin"] * bool(rules)

    def ripgrep(flags):
        options = {"cwd": project, "env": executor.environment, "capture_output": True, "text": True, "check": True}
        lines = subprocess.run([*RIPGREP, *flags, *job, "./"], input=rules, **options).stdout.splitlines()
        return {line[2:].partition(":")[0] for line in lines}

    ways = [lambda: executor.call(tool, arguments), lambda: ripgrep(heeding)]
    ways += [lambda: ripgrep([f"--glob={glob}"])] * bool(glob)
    answer, expected = ways[0](), ways[1]()  # this warms both up
    assert {line for line in answer.splitlines() if line.startswith(("package", "build"))} == expected, answer
    runs = [[timed(way) for way in ways] for _ in range(RUNS)]
    ours, theirs, *overriding = map(statistics.median, zip(*runs, strict=True))
    line = f"{tool} {' in '.join(arguments.values())}: {ours:.1f} ms, ripgrep {theirs:.1f} ({ours / theirs:.2f}x)"
    line += "".join(f", with --glob {each:.1f} ({ours / each:.2f}x)" for each in overriding)
    return report(line, ours, 1.2 * theirs + 5)


def searches(project):
    with tempfile.TemporaryDirectory() as home:
        executor = ExecutorProcess(available_mechanism(Home(home)))
    try:
        executor.new_project()
        executor.brief(project=project)
        return [search(executor, project, *each) for each in SEARCHES]
    finally:
        executor.close()


def checkpoints(stage, model):
    """Whole tasks that run one command. Each is timed from its launch to its first request, and on to its second."""
    times, waits = [], {"true": [], "false": []}
    model.play(lambda request: (times.append(time.perf_counter()), "Done." if request.turn else bash("sh -c :"))[1])
    stage.run("config", "set", "quality.auto", "false", "--global")
    for _ in range(RUNS + 1):
        for enabled, runs in waits.items():
            stage.run("config", "set", "checkpoints.enabled", enabled, "--global")
            times[:] = [time.perf_counter()]
            stage.run("--yolo", "go")
            runs.append((1000 * (times[1] - times[0]), 1000 * (times[2] - times[1])))
            stage.run("undo", "--list")  # waits for the task's last snapshot
    (on, step_on), (off, step_off) = (map(statistics.median, zip(*runs[1:], strict=True)) for runs in waits.values())
    met = report(f"first request: {on:.1f} ms with checkpoints, {off:.1f} without, {on - off:+.1f}", on - off, 50)
    print(f"a task's first command: {step_on:.0f} ms with checkpoints, {step_off:.0f} without")
    print(f"the project's very first command: {waits['true'][0][1]:.0f} ms")
    return met


def report(line, figure, target):
    print(f"{line}; target {target:.1f} ms, {'met' if figure <= target else 'MISSED'}", flush=True)
    return figure <= target


def main(folder):
    project = folder / "repository"
    make_repository(project)
    met = searches(project)
    with tempfile.TemporaryDirectory() as user:
        model = ModelServer()
        stage = Stage(Path(user), project, model)
        try:
            met.append(checkpoints(stage, model))
        finally:
            stage.stop()
    return 0 if all(met) else 1


if __name__ == "__main__":
    if len(sys.argv) != 2 or not shutil.which("rg"):
        sys.exit(f"{__doc__}It needs ripgrep and git.")
    sys.exit(main(Path(sys.argv[1]).resolve()))
