"""Runs rows through interfaces, checks each outcome, and writes the tables."""

import contextlib
import itertools
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.latency.inputs import Inputs
from tests.bench.latency.interfaces import INTERFACES
from tests.bench.latency.machine import Machine

LISTING_LIMIT_MS = 100
ENOUGH_SECONDS = 0.06
FAILED = "FAILED"
WORST = 12


def run_once(machine, interface, row):
    """The milliseconds. An outcome other than the row's is an AssertionError."""
    machine.facts["n"] += 1
    assert not row.model or machine.in_use
    machine.do(row.before)
    interface.prepare(row)
    machine.model.play(*machine.fill(row.model or ["Nobody should ask."]))
    seconds, output = interface.run(row)
    assert re.search(machine.fill(row.pattern(interface.kind), re.escape), output), f"it showed {output[-500:]!r}"
    if row.sent:
        assert machine.model.requests, "the model was not asked"
        told = news_in(machine.model.requests[-1])
        assert re.search(machine.fill(row.sent, re.escape), told), f"the model was told {told[-500:]!r}"
    machine.do(row.after)
    if row.model:
        machine.settle()
    return 1000 * seconds


def news_in(request):
    """What a request holds after the model's last reply."""
    news = itertools.takewhile(lambda message: message["role"] in ("user", "tool"), reversed(request["messages"]))
    return "\n".join(str(message["content"]) for message in news)


def time_cell(machine, interface, row, runs):
    """The median of `runs`. Without that number, a quick operation runs up to three times and a slow one once."""
    times, began = [], time.perf_counter()
    while len(times) < (runs or 3) and (runs or time.perf_counter() - began < ENOUGH_SECONDS):
        times.append(run_once(machine, interface, row))
    while (
        row.listing and interface.is_local and len(times) < 3 and max(times) > LISTING_LIMIT_MS * 0.8
    ):  # it may be noise
        times.append(run_once(machine, interface, row))
    return statistics.median_low(times)


def measure(folder, size, rows, names, runs):
    """The milliseconds, or FAILED, by row and interface."""
    cells, inputs = {}, Inputs(folder, size)
    with (
        tempfile.TemporaryDirectory(prefix="bench") as scratch,
        contextlib.chdir(inputs.project),
        Machine(inputs, Path(scratch).resolve()) as machine,
    ):
        interfaces = {name: machine.enter_context(contextlib.closing(INTERFACES[name](machine))) for name in names}
        for row in rows:
            began = time.perf_counter()
            for name, interface in interfaces.items():
                if interface.offers(row) and name in (row.only or names) and is_possible(row):
                    try:
                        cells[row.name, name] = time_cell(machine, interface, row, runs)
                    except Exception as error:
                        cells[row.name, name] = FAILED
                        print(f"{FAILED}: {row.name}, {name}: {error!r}", file=sys.stderr)
                        interface.close()
                        machine.do(f"cancel {number}" for number in machine.running())
            print(f"{size.name}: {line_of(row, names, [cells])} {time.perf_counter() - began:.1f} s", file=sys.stderr)
    return cells


def is_possible(row):
    return not row.needs or bool(shutil.which(row.needs))


def line_of(row, names, by_size):
    def shown(value):
        return value if isinstance(value, str) else f"{value:,.{int(value < 10)}f}"

    figures = (
        " / ".join(shown(cells[row.name, name]) for cells in by_size if (row.name, name) in cells) for name in names
    )
    return f"| `{row.name}` | {' | '.join(figures)} |"


def report(rows, names, results, untimed):
    """Prints Markdown, and returns whether all went well. `results` are the cells by size."""
    timed = [row for row in rows if any((row.name, name) in cells for name in names for cells in results.values())]
    print(f"Milliseconds, on the {' / '.join(results)} input.\n")
    print(f"| Operation | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    print(*(line_of(row, names, results.values()) for row in timed), sep="\n")
    last = {key: value for key, value in list(results.values())[-1].items() if value != FAILED}
    worst = {}
    for (row, name), value in sorted(last.items(), key=lambda cell: -cell[1]):
        worst.setdefault(row, f"- `{row}`: {value:,.0f} ms, {name}")
    print("\nThe slowest:\n", *list(worst.values())[:WORST], sep="\n")
    listings = {row.name for row in rows if row.listing}
    judged = {key: value for key, value in last.items() if key[0] in listings and INTERFACES[key[1]].is_local}
    # These also wait for a link and for the user's login shell, so they are reported and fail no run.
    if far := sorted(ms for (row, name), ms in last.items() if row in listings and (row, name) not in judged):
        slow = sum(ms > LISTING_LIMIT_MS for ms in far)
        print(f"\nRemote listings take {far[0]:.0f} to {far[-1]:.0f} ms. Over the limit: {slow} of {len(far)}.")
    over = [f"`{row}` ({name}, {ms:.0f} ms)" for (row, name), ms in judged.items() if ms > LISTING_LIMIT_MS]
    if judged:
        row, name = max(judged, key=judged.get)
        print(
            f"\nOf {len(judged)} local listings, the slowest is `{row}` ({name}, {judged[row, name]:.0f} ms).", end=" "
        )
        print(f"Over {LISTING_LIMIT_MS} ms: {', '.join(over) or 'none'}.")
    reasons = untimed | {row.name: f"{row.needs} is not on PATH" for row in rows if not is_possible(row)}
    if reasons:
        print("\nNot timed:\n", *(f"- `{name}`: {reason}" for name, reason in reasons.items()), sep="\n")
    return not over and not any(FAILED in cells.values() for cells in results.values())
