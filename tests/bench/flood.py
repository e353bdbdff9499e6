"""Times a key's echo while a command prints 50 MB, and the flood itself: `.venv/bin/python -m tests.bench.flood`."""

import contextlib
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.chat import Program, percentile
from tests.support.model import ModelServer, bash
from tests.support.stage import TEATRO, Stage

LINE = "compiling module 12 of the project, at src/cart/total.py"
FLOOD = f"yes '{LINE}' | head -c 50000000"
SHAPES = {
    "at full speed": FLOOD,
    "over five seconds": f"for n in $(seq 100); do yes '{LINE}' | head -c 500000; sleep 0.05; done",
    "slowly enough that every line shows": f"for n in $(seq 100); do yes '{LINE}' | head -c 7000; sleep 0.05; done",
}
LEAST_KEYS = 200


def echoes(stage, command):
    """Types from the command's start to its end. A file marks each, since the screen shows neither in time."""
    began, ended = stage.project / "began", stage.project / "ended"
    stage.model.play(bash(f"touch began; {command}; touch ended"), "Finis.")
    letters, times = itertools.cycle(map(chr, range(0x4E00, 0x5E00))), []
    with Program([TEATRO, "chat", "--yolo"], stage.env, stage.project) as program:
        program.await_text("of context")
        while len(times) < LEAST_KEYS:
            program.type("\x15go\r")
            while not began.exists():
                program.read(0.001)
            while not ended.exists():
                letter, sent = next(letters), 1000 * (time.perf_counter() - program.began)
                program.type("\x7f" + letter)
                times.append(program.await_text(letter) - sent)
                pause = time.monotonic() + 0.005
                while time.monotonic() < pause:
                    program.read(pause - time.monotonic())
            program.type("\x15")
            program.await_text("Ask anything")
            began.unlink()
            ended.unlink()
    return times


def flood_ms(stage):
    stage.model.play(bash(FLOOD), "Finis.")
    return [stage.json("--yolo", "go")["elapsedMs"] for _ in range(12)][1:]


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(ModelServer()) as model:
        stage = Stage(Path(folder), Path(folder) / "project", model)
        try:
            print(f"a task whose command prints 50 MB: median {statistics.median(flood_ms(stage)):.0f} ms of 11")
            for name, command in SHAPES.items():
                times = echoes(stage, command)
                figures = statistics.median(times), percentile(times, 0.99), max(times)
                print("echo, {}: median {:.1f} ms, 99th percentile {:.1f}, worst {:.1f}".format(name, *figures))
        finally:
            stage.stop()


if __name__ == "__main__":
    main()
