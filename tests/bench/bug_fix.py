"""Counts the approvals of a bug fix in the chat, on defaults: `python -m tests.bench.bug_fix CLICK COMMANDER`.

The arguments are clones of pallets/click and tj/commander.js. Each gets a planted bug, which a scripted model fixes
twice, in a new chat and with empty caches each time. Packages come from this machine's registries.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.model import ModelServer, bash, call
from tests.support.stage import Stage
from tests.support.terminal import Tmux

END = "The bug is fixed."
MAX_SECONDS = 400


class Case(NamedTuple):
    path: str
    right: str
    wrong: str
    install: str
    reproduce: str
    test: str
    serve: str


PYTHON = Case(
    "src/click/utils.py",
    'total_length += len("...")',
    'total_length += len(".")',
    "python3 -m venv .venv && . .venv/bin/activate && pip install -q -e . pytest",
    "pytest -q tests -k short_help 2>&1 | tail -4",
    "python -m pytest -q tests -k 'short_help or format' | tail -4",
    "python -m http.server 8471",
)
NODE = Case(
    "lib/suggestSimilar.js",
    "const minSimilarity = 0.4;",
    "const minSimilarity = 0.9;",
    "npm ci",
    "node --test tests/help.suggestion.test.* 2>&1 | tail -9",
    "node --test tests/help.suggestion.test.* | tail -9 && npx eslint lib/suggestSimilar.js",
    """node -e "require('http').createServer((_, r) => r.end('served')).listen(8471)" """,
)


def moves(case):
    return [
        call("grep", pattern=case.wrong.split()[0], path=os.path.dirname(case.path)),
        bash(f"git log --oneline -3 && grep -rnF '{case.wrong}' {case.path}"),
        call("bash", command=case.install, timeout=MAX_SECONDS),
        bash(case.reproduce),
        call("read_file", path=case.path),
        call("edit_file", path=case.path, edits=[{"find": case.wrong, "replace": case.right}]),
        bash(case.test),
        call("bash", command=case.serve, background=True),
        bash("curl -sS --retry 20 --retry-connrefused --retry-delay 1 http://localhost:8471/ | head -3"),
        call("web_fetch", url="http://localhost:8471/"),
        call("bash", job=1, action="kill"),
        bash("git add -A && git commit -m 'Fix the bug' && git status --short"),
        END,
    ]


def git(project, *arguments):
    return subprocess.run(["git", *arguments], cwd=project, check=True, capture_output=True, text=True).stdout


def fix(stage, case):
    """Returns the number of approvals. Each is answered with "always in this project"."""
    source = stage.project / case.path
    source.write_text(source.read_text().replace(case.right, case.wrong))
    git(stage.project, "commit", "-qam", "Plant a bug")
    git(stage.project, "clean", "-qxfd")
    for cache in (".cache", ".npm"):
        shutil.rmtree(stage.user_home / cache, ignore_errors=True)
    stage.model.play(*moves(case))
    approvals, deadline = 0, time.monotonic() + MAX_SECONDS
    with Tmux(stage) as tmux:
        terminal = tmux.open("teatro chat", columns=120, rows=40)
        terminal.await_text("scripted")
        terminal.send("fix the bug")
        while END not in (text := terminal.text) or "Esc interrupts" in text:  # The checks come after the answer.
            assert time.monotonic() < deadline, text
            time.sleep(0.5)
            if "Allow?" in (screen := terminal.screen):
                approvals += 1
                time.sleep(1)  # The chat ignores keys that come just after a question opens.
                terminal.send("always" if "Always in this project" in screen else "yes")
                time.sleep(1)
        print(terminal.text, *(f"--- {result[:500]}" for result in stage.model.requests[-1].results), sep="\n")
    stage.run("daemon", "stop", "--all")
    assert git(stage.project, "log", "-1", "--format=%s") == "Fix the bug\n"
    assert case.right in git(stage.project, "show", f"HEAD:{case.path}")
    return approvals


def main():
    model, counts = ModelServer(), {}
    for case, clone in zip((PYTHON, NODE), sys.argv[1:], strict=True):
        with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
            project = Path(folder, "project")
            git(folder, "clone", "-q", os.path.abspath(clone), project)
            git(project, "config", "user.name", "Ada")
            git(project, "config", "user.email", "ada@example.org")
            stage = Stage(Path(folder), project, model)
            stage.env = os.environ | {"HOME": folder, "TEATRO_BASE_URL": model.url, "TEATRO_MODEL": "scripted"}
            try:
                counts[clone] = [fix(stage, case), fix(stage, case)]
            finally:
                stage.stop()
    for clone, (first, second) in counts.items():
        print(f"{clone}: {first} approvals the first time, and {second} the second")


if __name__ == "__main__":
    main()
