"""Loads the agent files of checkouts, none of them trusted: `python -m tests.bench.repositories TEATRO FOLDER...`.

Each gets `teatro info --json` and one scripted task, which reads a file and runs `true`. The entries are then counted.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.support import stage as stages
from tests.support.model import ModelServer, bash, call

STATES = ("honoured", "waiting", "skipped")


def load(stage, project):
    """Returns the readings, and whether both commands succeeded."""
    tracked = subprocess.check_output(["git", "ls-files", "-z", "*.md"], cwd=project, text=True).split("\0")
    stage.model.play(call("read_file", path=tracked[0] or "README.md"), bash("true"), "Done.")
    info = stage.run("info", "--json", cwd=project, expect=None)
    task = stage.run("--new", "--context-window=200000", "look around", cwd=project, expect=None)
    sent = len(stage.model.requests[0].body) if stage.model.requests else 0
    print(f"{project.name}: info {info.returncode}, task {task.returncode}, first request {sent:,} bytes")
    print(task.stderr, flush=True)
    readings = [] if info.returncode else json.loads(info.stdout)["agentFiles"]
    return readings, info.returncode == task.returncode == 0 and "Done." in task.stdout


def main():
    stages.TEATRO, projects = sys.argv[1], [Path(name).resolve() for name in sys.argv[2:]]
    counts, reasons, refused = defaultdict(Counter), defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder:
        stage = stages.Stage(Path(folder, "user"), Path(folder, "project"), ModelServer())
        del stage.env["TEATRO_APPROVALS"]
        try:
            for project in projects:
                readings, has_loaded = load(stage, project)
                refused += [] if has_loaded else [project.name]
                for reading in readings:
                    found = Counter(honoured=reading["honoured"], waiting=reading["waiting"])
                    found.update(skipped=len(reading["skipped"]), files=1)
                    counts[reading["kind"]].update(found)
                    counts["all"].update(found)
                    for each in reading["skipped"]:
                        reason = re.sub(rf"{re.escape(str(project))}\S*", "FILE", each["reason"])
                        reasons[reading["kind"], reason].append((project.name, each["entry"]))
        finally:
            stage.stop()
    for kind, found in sorted(counts.items()):
        total = sum(found[state] for state in STATES) or 1
        shares = ", ".join(f"{found[state]} {state} ({found[state] / total:.1%})" for state in STATES)
        print(f"{kind}: {found['files']} files, {shares}")
    for (kind, reason), cases in sorted(reasons.items(), key=lambda item: -len(item[1])):
        names, entries = zip(*cases, strict=True)
        print(f"{len(cases)} in {len(set(names))} checkouts, {kind}: {reason} {Counter(entries).most_common(20)}")
    print(f"Refused: {len(refused)} of {len(projects)} {refused}")
    return bool(refused)


if __name__ == "__main__":
    sys.exit(main())
