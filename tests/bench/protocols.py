"""Times a whole step over each protocol against Chat Completions: `.venv/bin/python -m tests.bench.protocols`.

A step runs from one request's arrival at a loopback server to the next one's, with one sandboxed shell call between,
through the real command with its defaults. The protocols take turns, so that a busy moment falls on all alike.
It exits with 1 if one passes the limit. Run it on an idle machine.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.actors.gateway.server import Provider, Response
from tests.actors.gateway.streams import STREAMS, Turn
from tests.support.stage import Stage

LIMIT = 1.2
BASELINE = "openai"
KEY = {"TEATRO_API_KEY": "made-up-key-for-a-local-server"}
AWS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret", "AWS_REGION": "us-east-1"}
CASES = {name: (name, KEY) for name in STREAMS} | {"bedrock, signed": ("bedrock", AWS)}


def stamped(response, arrivals):
    """The response in one piece, which notes when it was asked for."""
    data = b"".join(response.parts)

    def parts():
        arrivals.append(time.perf_counter())
        yield data

    return Response(parts(), content_type=response.content_type)


def median_step_ms(stage, server, case, steps):
    protocol, variables = CASES[case]
    turns = [Turn(("Next.",), ((f"call_{n}", "bash", {"command": f"echo step-{n}"}),)) for n in range(steps)]
    arrivals, usual = [], stage.env
    server.requests.clear()
    server.play(*(stamped(STREAMS[protocol](turn), arrivals) for turn in [*turns, Turn(("Done.",))]))
    stage.env = usual | variables
    result = stage.json("--protocol", protocol, "--yolo", "--max-turns", steps + 1, "Go on.")
    stage.env = usual
    assert (result["final"], result["toolCallCount"]) == ("Done.", steps), result
    assert server.requests[-1].body.count(b"step-%d" % (steps - 1)) == 2, "the last command's output was not sent"
    return 1000 * statistics.median(later - earlier for earlier, later in itertools.pairwise(arrivals))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    times = {case: [] for case in CASES}
    with tempfile.TemporaryDirectory() as folder, Provider() as server:
        stage = Stage(Path(folder).resolve() / "user", Path(folder).resolve() / "project", server)
        del stage.env["TEATRO_DEBUG"]
        try:
            for case in CASES:  # loads each protocol's module
                median_step_ms(stage, server, case, 3)
            for _, case in itertools.product(range(given.rounds), CASES):
                times[case].append(median_step_ms(stage, server, case, given.steps))
        finally:
            stage.stop()
    ratios = {case: statistics.median(each) / statistics.median(times[BASELINE]) for case, each in times.items()}
    print(f"{'protocol':16} {'step, ms':>9} {'range':>13} {'ratio':>6}")
    for case, each in times.items():
        spread, verdict = f"{min(each):.2f}-{max(each):.2f}", f"  over {LIMIT}" * (ratios[case] > LIMIT)
        print(f"{case:16} {statistics.median(each):9.2f} {spread:>13} {ratios[case]:6.2f}{verdict}")
    return int(max(ratios.values()) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
