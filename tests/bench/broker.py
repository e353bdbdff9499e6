"""What one broker costs with many workers on CURVE, over loopback: .venv/bin/python -m tests.bench.broker [WORKERS]

The broker is real. This process plays the redactor, and another plays all the workers, which echo what they get.
"""

import contextlib
import multiprocessing
import selectors
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from teatro_core.messages.broker import Workers
from teatro_core.transport.curve import RemoteLink
from tests.support.bare_broker import ANYONE, BareBroker, Note
from tests.support.model import ModelServer, bash
from tests.support.peers import expect
from tests.support.stage import Stage

IN_FLIGHT = 400
STEPS = 150


def echo(credentials, count):
    selector = selectors.DefaultSelector()
    for _ in range(count):
        link = RemoteLink(credentials, ANYONE)
        selector.register(link.fileno(), selectors.EVENT_READ, link)
        link.has_message()  # arms its descriptor
    while True:
        for key, _ in selector.select(1) or [(key, None) for key in selector.get_map().values()]:
            while key.data.has_message():
                if (received := key.data.receive()) and isinstance(received[1], Note):
                    key.data.send(*received)


def exchange(redactor, names, size, count, in_flight):
    note = Note("x" * size)
    for number in range(count + in_flight):
        if number >= in_flight:
            expect(redactor, Note)
        if number < count:
            redactor.send(names[number % len(names)], note)


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def main(count):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(BareBroker(folder)) as broker:
        process, redactor = psutil.Process(broker.process.pid), broker.actors["redactor"]
        pool = multiprocessing.get_context("spawn").Process(target=echo, args=(broker.credentials("worker"), count))
        pool.daemon, empty = True, process.memory_info().rss
        pool.start()
        names = [worker.name for worker in expect(redactor, Workers, lambda got: len(got.workers) == count).workers]
        print(f"{count} workers: {(process.memory_info().rss - empty) / count / 1024:.0f} kB of the broker's each")

        before = cpu_seconds(process)
        time.sleep(5)
        print(f"idle: {(cpu_seconds(process) - before) / 5:.1%} of a core")

        trips = []
        for _ in range(1000):
            began = time.perf_counter()
            exchange(redactor, names, 200, 1, 1)
            trips.append(time.perf_counter() - began)
        print(f"round trip: {statistics.median(trips) * 1000:.2f} ms (median)")

        for size, pairs in ((200, 30_000), (50_000, 3000)):
            parties = process, psutil.Process(), psutil.Process(pool.pid)
            began, before = time.perf_counter(), [cpu_seconds(party) for party in parties]
            exchange(redactor, names, size, pairs, IN_FLIGHT)
            rate = 2 * pairs / (time.perf_counter() - began)
            costs = [(cpu_seconds(party) - was) / (2 * pairs) * 1e6 for party, was in zip(parties, before, strict=True)]
            print(f"{size} bytes: {rate:,.0f} messages a second;", end=" ")
            print("µs of CPU each: broker {:.0f}, redactor's link {:.0f}, workers' links {:.0f}".format(*costs))
        pool.kill()


def step_costs():
    """The CPU that one step of a real task takes in each process that stays at home when tools run on workers."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(ModelServer()) as model:
        stage = Stage(Path(folder, "user"), Path(folder, "project"), model)
        try:
            stage.run("warm up")
            model.play(*(bash(f"seq {number} {number + 400}") for number in range(STEPS)), "Done.")
            pids = stage.pids()
            homebound = {role: psutil.Process(pids[role]) for role in ("broker", "kernel", "redactor", "gateway")}
            before = {role: cpu_seconds(process) for role, process in homebound.items()}
            stage.run("--yolo", "--compact", "max", "count")
            steps = len(model.requests)
            costs = (f"{role} {(cpu_seconds(p) - before[role]) / steps * 1000:.2f}" for role, p in homebound.items())
            print(f"ms of CPU for each of {steps} steps:", ", ".join(costs))
        finally:
            stage.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
    step_costs()
