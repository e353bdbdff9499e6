"""Times the chat on a pseudo-terminal: `.venv/bin/python -m tests.bench.chat [launch] [echo] [render] [paths] [crowd]`.

`--beside TEXT COMMAND` also times another program until it shows TEXT. That runs under `unshare --net`.
"""

import argparse
import contextlib
import fcntl
import multiprocessing
import os
import pty
import re
import select
import shlex
import signal
import statistics
import struct
import tempfile
import termios
import time
from pathlib import Path

import psutil

import teatro
from teatro.conversation.path_search import PathIndex, PathSearch
from tests.support.model import ModelServer, Reply
from tests.support.stage import PATIENCE, TEATRO, Stage

PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
# What a terminal answers at once, and some programs wait for.
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c", b"\x1b]10;?": b"\x1b]10;rgb:ff/ff/ff\x1b\\"}
ANSWERS[b"\x1b]11;?"] = b"\x1b]11;rgb:00/00/00\x1b\\"
SECTION = """\
## Section

A paragraph with **bold**, `code` and a [link](https://example.com), long enough to wrap at least once on the screen.

- one item
- another item

```python
def total(items):
    return sum(item.price for item in items)
```

"""


class Program:
    def __init__(self, command, env, folder):
        self.began = time.perf_counter()
        self.pid, self._terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
            os.chdir(folder)
            os.execvpe(command[0], command, env | {"TERM": "xterm-256color"})
        self._seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._terminal)

    def type(self, text):
        self._seen = b""
        os.write(self._terminal, text.encode())

    def read(self, seconds):
        if select.select([self._terminal], [], [], max(0, seconds))[0]:
            data = os.read(self._terminal, 2**16)
            self._seen = self._seen[-4096:] + data
            for question in re.findall(b"|".join(map(re.escape, ANSWERS)), data):
                os.write(self._terminal, ANSWERS[question])

    def await_text(self, text):
        """Milliseconds since the launch."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self._seen:
            assert time.monotonic() < deadline, f"no {text!r} in {self._seen[-2000:]!r}"
            self.read(1)
        return 1000 * (time.perf_counter() - self.began)


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def time_launch(name, command, prompt, env, folder, before=lambda: None):
    times = []
    for _ in range(8):
        before()
        with Program(command, env, folder) as program:
            shown = program.await_text(prompt)
            program.type("Ω")
            times.append((shown, program.await_text("Ω")))
    shown, echoed = map(statistics.median, zip(*times[1:], strict=True))
    print(f"{name}: prompt after {shown:.0f} ms, first key shown after {echoed:.0f} ms (medians of 7)")


def launch(stage, options):
    time_launch("teatro's editor, behind the first prompt", [TEATRO], "Ask anything", stage.env, stage.project)
    time_launch("teatro, broker down", [TEATRO], PROMPT, stage.env, stage.project, stage.stop)
    stage.run("warm up")
    time_launch("teatro, broker up", [TEATRO], PROMPT, stage.env, stage.project)
    for prompt, line in options.beside:
        command = shlex.split(line)
        time_launch(Path(command[-1]).name, ["unshare", "--net", *command], prompt, dict(os.environ), os.getcwd())


def echo(stage, _):
    """The answer comes as fast as the server can write it, so the chat is rendering throughout."""
    text = SECTION * 8000
    stage.model.play(Reply(text + "The end.", pieces=len(text) // 40))
    times = []
    with Program([TEATRO, "chat", "go"], stage.env, stage.project) as program:
        program.await_text("another item")
        for letter in map(chr, range(0x4E00, 0x4E00 + 100)):
            sent = 1000 * (time.perf_counter() - program.began)
            program.type("\x7f" + letter)
            times.append(program.await_text(letter) - sent)
            pause = time.monotonic() + 0.005
            while time.monotonic() < pause:
                program.read(pause - time.monotonic())
        program.type("")
        program.await_text("another item")  # it was still streaming
    print(f"echo while streaming: median {statistics.median(times):.1f} ms, worst of 100 keys {max(times):.1f} ms")


def render(stage, _):
    shapes = {"prose and code": SECTION, "one paragraph": "several plain words ", "one code block": "x = f(1)\n"}
    for name, unit in shapes.items():
        figures = []
        for size in (10_000, 100_000, 1_000_000):
            text = "```python\n" * (name == "one code block") + unit * (size // len(unit)) + "\nFINIS\n"
            stage.model.play(Reply(text, pieces=size // 40))
            with Program([TEATRO], stage.env, stage.project) as program:
                program.await_text("of context")
                before = sum(psutil.Process(program.pid).cpu_times()[:2])
                program.type("go\r")
                program.await_text("FINIS")
                figures.append(f"{size // 1000} kB {sum(psutil.Process(program.pid).cpu_times()[:2]) - before:.2f} s")
        print(f"the chat's CPU time for {name}: {', '.join(figures)}")


def paths(*_):
    """A key waits for one slice of a search at most."""
    words = ["api", "cart", "client", "components", "core", "order", "render", "server", "shared", "user"]
    files = ["/".join(words[int(digit)] for digit in f"{number:05}") + f"_{number}.py" for number in range(100_000)]
    began = time.perf_counter()
    index = PathIndex.of(files)
    print(f"indexing 100,000 files: {1000 * (time.perf_counter() - began):.0f} ms")
    for query in ("cart", "e", "usrordcart", "_99999", "zzz"):
        search, slices = PathSearch(index, query), []
        while not search.is_done:
            began = time.perf_counter()
            search.advance()
            slices.append(1000 * (time.perf_counter() - began))
        print(f"@{query}: {sum(slices):.0f} ms in all, the longest slice {max(slices):.1f} ms")


def listen(stage, session, ready, delays):
    with stage.client() as client:
        followed, mine = client.attach(session), []
        ready.put(None)
        for event in followed:
            if isinstance(event, teatro.events.InputQueued):
                mine.append((event.seq, 1000 * (time.time() - event.ts)))
        delays.put(mine)


def crowd(stage, _):
    """From the moment that the kernel makes an event until the last of 50 processes has it."""
    stage.model.play(Reply(calls=[("bash", {"command": "sleep 600"})]))
    session = stage.json("--detach", "--yolo", "go")["sessionId"]
    context = multiprocessing.get_context("fork")
    ready, delays = context.Queue(), context.Queue()
    for _ in range(50):
        context.Process(target=listen, args=(stage, session, ready, delays), daemon=True).start()
    for _ in range(50):
        ready.get(timeout=PATIENCE)
    with stage.client() as client:
        followed = client.attach(session)
        for number in range(300):
            time.sleep(0.03)
            followed.steer(f"event {number}")
        time.sleep(0.1)
        followed.cancel()
    heard = [dict(delays.get(timeout=PATIENCE)) for _ in range(50)]
    last = [max(each[seq] for each in heard) for seq in heard[0]]
    median, tail = statistics.median(last), percentile(last, 0.99)
    print(f"{len(last)} events to all of 50 clients: median {median:.1f} ms, 99th percentile {tail:.1f} ms")


def main():
    parts = {part.__name__: part for part in (launch, echo, render, paths, crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--beside", nargs=2, action="append", default=[], metavar=("TEXT", "COMMAND"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(ModelServer()) as model:
        stage = Stage(Path(folder), Path(folder) / "project", model)
        try:
            for name in options.parts:
                parts[name](stage, options)
        finally:
            stage.stop()


if __name__ == "__main__":
    main()
