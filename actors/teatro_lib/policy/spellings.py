"""Reduces the ways to start a tool to one, so that one approval covers them all."""

import re

from teatro_lib.policy.words import Command, Word
from teatro_lib.policy.wrappers import ACTIVE, RUNNERS, wrapper_name

# `python -m NAME` and the program NAME are the same tool.
PYTHON_TOOLS = frozenset("black coverage flake8 isort mypy pip pylint pyright pytest ruff tox".split())  # noqa: SIM905
TOOL_FOLDERS = (".venv/bin", "venv/bin", "node_modules/.bin", "/usr/bin", "/bin")
SYNONYMS = {
    ("py.test",): ("pytest",),
    ("python3",): ("python",),
    ("pip3",): ("pip",),
    ("npm", "i"): ("npm", "install"),
    ("npm", "t"): ("npm", "test"),
    ("npm", "run-script"): ("npm", "run"),
    ("npm", "run", "test"): ("npm", "test"),
    ("npm", "run", "start"): ("npm", "start"),
    ("pnpm", "i"): ("pnpm", "install"),
    ("pnpm", "run", "test"): ("pnpm", "test"),
    ("yarn", "run", "test"): ("yarn", "test"),
}


def usual_spelling(command: Command) -> Command:
    """Returns `pytest -x` for `uv run pytest -x`, `python3 -m pytest -x` and `.venv/bin/pytest -x`."""
    while (words := _simpler(command)) is not None:
        command = Command(words)
    return command


def _simpler(command: Command) -> tuple[Word, ...] | None:
    words = command.words
    start = tuple(word.text for word in words[:3])
    if start[0].removeprefix("./").rpartition("/")[0] in TOOL_FOLDERS:
        return (Word(command.program), *words[1:])
    if "/" in start[0]:
        return None
    if (runner := wrapper_name(command)) in RUNNERS:
        inner = words[runner.count(" ") + 1 :]
        return inner if inner and not inner[0].text.startswith("-") and inner[0].text not in ACTIVE else None
    if re.fullmatch(r"python[\d.]*", start[0]) and len(start) == 3 and start[1] == "-m" and start[2] in PYTHON_TOOLS:
        return words[2:]
    for length in range(1, len(start) + 1):
        if usual := SYNONYMS.get(start[:length]):
            return (*map(Word, usual), *words[length:])
    return None
