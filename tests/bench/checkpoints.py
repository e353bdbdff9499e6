"""Times snapshots of a generated project. Run: python tests/bench/checkpoints.py [FILES...]"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from teatro_actors.executor.checkpoints.authors import TASK
from teatro_actors.executor.checkpoints.record import Recorder
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home

FILES_IN_A_FOLDER = 50


def timed(work):
    """Milliseconds of CPU and of the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    work()
    return 1000 * (time.process_time() - cpu), 1000 * (time.perf_counter() - clock)


def measure(folder, files):
    project, home = folder / "project", Home(str(folder / "home"))
    for number in range(files):
        path = project / f"src/part{number // FILES_IN_A_FOLDER}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 50)
    time.sleep(0.05)  # files this new would be read twice
    options, environment = TaskOptions(project=str(project), folder=str(project), models=()), {b"HOME": bytes(folder)}
    figures = {}

    def note(name, work):
        figures.setdefault(name, []).append(timed(work))

    for number in range(7):
        task = os.urandom(8).hex()
        workspace = Workspace(home, options, environment, "#1", task, str(project), {})
        name = "repeated snapshot" if number else "first snapshot"
        recorder = Recorder(workspace)
        if number > 3:
            note("reading ahead", recorder.read_ahead)
            name = "first command after that"
        note(name, lambda r=recorder: r.before_call((), None))
        (project / "src/part0/module0.py").write_text(task)
        note("after a command's edit", lambda r=recorder: r.after_call((), TASK))
        note("last comparison", lambda r=recorder: r.finish(None, time.time()))
    for name, runs in figures.items():
        cpu, clock = map(statistics.median, zip(*runs, strict=True))
        print(f"{files:>7,} files  {name:<25} {cpu:9.2f} ms of CPU {clock:9.2f} ms in all")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (2_000, 100_000)):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch).resolve(), count)
