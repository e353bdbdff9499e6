"""Measures redaction, in CPU time: `.venv/bin/python tests/bench/redaction.py [--hits]`.

The corpus is the source of the installed dependencies. `--hits` prints every line in which something was masked.
"""

import json
import os
import random
import re
import string
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from teatro_core.messages.tasks import Grant
from teatro_core.messages.tools import Excerpt
from teatro_core.runtime.home import Home
from teatro_lib.secrets.engine import RedactionEngine

SOURCES = {".py", ".pyi", ".pyx", ".pxd", ".c", ".h", ".js", ".json", ".md", ".rst", ".txt", ".toml", ".yaml", ""}
FIRST_USE = """
import os, sys, time, json, re, teatro_core.messages.tasks
started = time.process_time()
from teatro_lib.secrets.engine import Grant, Home, RedactionEngine
imported = time.process_time()
engine = RedactionEngine(Home(sys.argv[1]))
grant = Grant(environment=dict(os.environb), credentials={}, provider_keys=("k3y" * 12,))
engine.scope(grant, "/p", "/p").redact("fix the test " * 150)
print(f"import {(imported - started) * 1e3:.1f} ms, first use {(time.process_time() - imported) * 1e3:.1f} ms")
"""


def corpus():
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*"))
    return {path: path.read_bytes() for path in paths if path.suffix in SOURCES and path.is_file()}


def fill_vault(home, count):
    choose = random.Random(1)
    alphabet = string.ascii_letters + string.digits + "-_"
    values = ("".join(choose.choices(alphabet, k=choose.randint(16, 64))) for _ in range(count))
    entries = {f"entry-{number}": {"value": value} for number, value in enumerate(values)}
    Path(home.file("vault.json")).write_text(json.dumps({"entries": entries}))


def seconds(action, repeats=1):
    started = time.process_time()
    for _ in range(repeats):
        action()
    return (time.process_time() - started) / repeats


def count_hits(home, files):
    scope = RedactionEngine(home, durable=False).scope(Grant(environment={}, credentials={}), "/p", "/p")
    labels, hits = set(), 0
    for path, data in files.items():
        for line in re.findall(r"(?m)^.*\[REDACTED:secret-.*", scope.render((Excerpt(data=data),))):
            found = re.findall(r"\[REDACTED:secret-\d+\]", line)
            labels.update(found)
            hits += len(found)
            if "--hits" in sys.argv:
                original = json.loads(scope.restore(json.dumps(found[0])))
                print(f"  {path.parent.name}/{path.name}: {line.strip()[:140]} = {original[:50]!r}")
    size = sum(map(len, files.values())) / 1e6
    print(f"hits: {hits} of {len(labels)} values in {size:.0f} MB, test keys and examples included")


def measure(home, text, entries):
    fill_vault(home, entries)
    engine, grant = (
        RedactionEngine(home, durable=False),
        Grant(environment=dict(os.environb), credentials={}, provider_keys=("k3y" * 12,)),
    )
    scope = engine.scope(grant, "/p", "/p")
    pieces = [(Excerpt(data=text[start : start + 10**6]),) for start in range(0, len(text), 10**6)]
    first, second = (len(text) / 1e6 / seconds(lambda: sum(len(scope.render(each)) for each in pieces)) for _ in "12")
    small = seconds(lambda: scope.render((Excerpt(data=text[10**6 : 10**6 + 2000]),)), 2000)
    again = seconds(lambda: engine.scope(grant, "/p", "/p"), 200)
    start = subprocess.run([sys.executable, "-c", FIRST_USE, home.path], capture_output=True, text=True, check=True)
    print(f"{entries} vault entries: {first:.0f} MB/s, then {second:.0f} MB/s; 2 kB in {small * 1e6:.0f} µs;", end=" ")
    print(f"a task's scope in {again * 1e6:.0f} µs; {start.stdout.strip()}")


def main():
    files = corpus()
    with tempfile.TemporaryDirectory() as folder:
        count_hits(Home(folder), files)
        for entries in (0, 1000):
            measure(Home(folder), b"".join(files.values()), entries)


if __name__ == "__main__":
    main()
