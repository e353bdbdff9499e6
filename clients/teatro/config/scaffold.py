"""`teatro init`: a project's first settings file and instructions. Nothing that exists is overwritten."""

import os

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_text, write_text
from teatro_lib.settings.edit import Scope, editing
from teatro_lib.settings.trust import CONFIG

INSTRUCTION_FILES = ("TEATRO.md", "AGENTS.md", "CLAUDE.md")
MAX_FOLDERS = 20
CONFIG_TEMPLATE = """\
// Settings for this project. `teatro config show` lists every key with its value.
{
  // "compaction": {"level": "large"},
  // "tools": {"blockedPaths": ["secrets"]},
}
"""
COMMANDS_BY_FILE = {
    "uv.lock": ("uv sync",),
    "poetry.lock": ("poetry install",),
    "Cargo.toml": ("cargo build", "cargo test"),
    "go.mod": ("go build ./...", "go test ./..."),
    "pom.xml": ("mvn test",),
    "gradlew": ("./gradlew test",),
}
USUAL_TARGETS = ("build", "test", "lint", "typecheck", "check", "format")


def initialise(scope: Scope) -> list[str]:
    """Returns the files that it made."""
    project = os.path.dirname(scope.directory)
    config, ignore = (os.path.join(scope.directory, name) for name in (CONFIG, ".gitignore"))
    instructions = os.path.join(project, INSTRUCTION_FILES[0])
    missing = [path for path in (config, ignore, instructions) if not os.path.lexists(path)]
    if config in missing:
        with editing(scope, CONFIG, CONFIG_TEMPLATE):
            pass
    if not any(os.path.lexists(os.path.join(project, name)) for name in INSTRUCTION_FILES):
        write_text(instructions, _instructions(project), private=False)
    return [path for path in missing if os.path.exists(path)]


def _instructions(project: str) -> str:
    entries = sorted(entry for entry in os.listdir(project) if entry.isprintable() and not entry.startswith("."))
    unowned = ("node_modules", "__pycache__", "venv", "target", "dist", "build")
    folders = [f"{name}/" for name in entries if name not in unowned and os.path.isdir(os.path.join(project, name))]
    text = (
        "# Instructions for coding agents\n\n<!-- Add this project's conventions, and what must not be touched. -->\n"
    )
    for heading, items in (("Commands", _commands(project, entries)), ("Layout", folders[:MAX_FOLDERS])):
        if items:
            text += f"\n## {heading}\n\n" + "".join(f"- `{item}`\n" for item in items)
    return text


def _commands(project: str, entries: list[str]) -> list[str]:
    def content(name: str) -> str:
        try:
            return read_text(os.path.join(project, name)) or ""
        except UsageError:
            return ""

    commands = [command for name, some in COMMANDS_BY_FILE.items() if name in entries for command in some]
    python_runner = "uv run " if "uv.lock" in entries else "poetry run " if "poetry.lock" in entries else ""
    pyproject, makefile = content("pyproject.toml"), "\n" + content("Makefile")
    tools = {"pytest": "pytest", "ruff": "ruff check", "mypy": "mypy"}
    commands += [python_runner + command for tool, command in tools.items() if f"[tool.{tool}" in pyproject]
    node_runner = "pnpm" if "pnpm-lock.yaml" in entries else "yarn" if "yarn.lock" in entries else "npm"
    scripts = content("package.json").partition('"scripts"')[2]
    commands += [f"{node_runner} run {name}" for name in USUAL_TARGETS if f'"{name}":' in scripts]
    return commands + [f"make {name}" for name in USUAL_TARGETS if f"\n{name}:" in makefile]
