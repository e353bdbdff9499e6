"""Twenty tasks under a storm of faults: `python -m tests.chaos --seed 1 --faults 1000`. See docs/survival.md."""

import argparse
import os
import pickle
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos import machine
from tests.chaos.checks import CHECKS
from tests.chaos.checks.reading import end_of, goal_of, own_tasks
from tests.chaos.run import Run
from tests.chaos.size import FULL, SHORT

NO_DISK = "The disk was not filled: that needs `unshare` and the right to make a mount namespace."
MAX_SHOWN = 5


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--only", default="", metavar="REGEX", help="the kinds of fault to use")
    parser.add_argument("--short", action="store_true", help="one lane of each kind, with short tasks")
    parser.add_argument("--record", type=Path, help="a file for all that was seen, as a pickle")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def perform(arguments):
    machine.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="chaos-") as name:
        folder = Path(name).resolve()
        (folder / "user").mkdir()
        disk = machine.Disk(folder / "user") if arguments.unshared else None
        run = Run(arguments.seed, folder, disk, SHORT if arguments.short else FULL)
        try:
            run.perform(arguments.faults, arguments.only)
        finally:
            if disk:
                disk.close()
            if arguments.record:
                arguments.record.write_bytes(pickle.dumps(run.record))
    return run.record


def report(record):
    """Returns whether every check passed."""
    tasks = [task for _, task in own_tasks(record) if goal_of(task)]
    endings = Counter(end_of(task)["status"] for task in tasks)
    print(f"{len(tasks):,} tasks: {', '.join(f'{count:,} {status}' for status, count in endings.most_common())}.")
    marks, seen = sum(map(len, record.effects.values())), sum(len(witness.journaled) for witness in record.witnesses)
    print(
        f"{len(record.requests):,} model requests, {marks:,} commands and MCP calls, {seen:,} events seen by clients."
    )
    kinds = Counter(record.kinds[goal_of(task)] for task in tasks)
    print(f"By kind, with subagents: {', '.join(f'{count:,} {kind}' for kind, count in kinds.most_common())}.")
    print("\n| Fault | Times |\n|---|---|")
    for kind, count in sorted(Counter(fault.kind for fault in record.faults).items()):
        print(f"| {kind} | {count} |")
    if record.replaced:
        print(f"\nThese found no moment to strike, so others took their places: {', '.join(record.replaced)}.")
    breaches = {check.__name__.replace("_", " "): list(check(record)) for check in CHECKS}
    print("\n| Check | Breaches |\n|---|---|")
    for name, lines in breaches.items():
        print(f"| {name} | {len(lines)} |")
    for name, lines in breaches.items():
        for line in lines[:MAX_SHOWN]:
            print(f"\n{name}: {line}")
    return not any(breaches.values())


def main():
    arguments, began = parse_arguments(), time.monotonic()
    if sys.platform != "linux":
        sys.exit("The chaos run needs Linux.")
    if not arguments.unshared:
        if command := machine.namespace_command():
            os.execvp(command[0], [*command, sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--unshared"])
        print(NO_DISK)
    record = perform(arguments)
    print(f"Seed {arguments.seed}: {len(record.faults):,} faults in {time.monotonic() - began:.0f} s.")
    sys.exit(0 if report(record) else 1)


if __name__ == "__main__":
    main()
