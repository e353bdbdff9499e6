"""Compares the time of a step under `--approvals auto` with that at another level.

Run it with `python -m tests.bench.approvals`. That level is `ask` for a read-only line, and otherwise `--yolo`.
"""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from tests.support.model import ModelServer, bash, call
from tests.support.repository import start_repository
from tests.support.stage import Stage

STEPS, ROUNDS = 60, 5
KINDS = {
    "read-only line": lambda n: bash(f"grep -c {n} a.txt | head -1"),
    "other command": lambda n: bash(f"test {n} -gt 0 && /bin/sh -c ': {n}'; uname -s > /dev/null; dd --version"),
    "write_file": lambda n: call("write_file", path=f"made/{time.time_ns()}", content=str(n)),
    "rm": lambda n: bash(f"touch f{n}; rm f{n}"),
}


def median_step_ms(stage, make, flags):
    times = []

    def reply(request):
        times.append(time.perf_counter())
        return make(len(times)) if len(times) <= STEPS else "Done."

    stage.model.play(reply)
    stage.run(*flags, "go")
    return 1000 * statistics.median(later - earlier for earlier, later in pairwise(times))


def main():
    with tempfile.TemporaryDirectory() as folder:
        model = ModelServer()
        stage = Stage(Path(folder, "user"), Path(folder, "project"), model)
        start_repository(stage)
        try:
            for kind, make in KINDS.items():
                base = ["--approvals", "ask"] if kind == "read-only line" else ["--yolo"]
                rounds = [
                    [median_step_ms(stage, make, flags) for flags in (base, ["--approvals", "auto"])]
                    for _ in range(ROUNDS)
                ]
                before, auto = map(statistics.median, zip(*rounds, strict=True))
                print(f"{kind:15} {base[-1]:6} {before:5.2f} ms   auto {auto:5.2f} ms   {auto - before:+.2f}")
        finally:
            stage.stop()
            model.close()


if __name__ == "__main__":
    main()
