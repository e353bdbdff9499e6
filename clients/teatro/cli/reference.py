"""The command reference, from the parsers themselves. `python -m teatro.cli.reference` prints it."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from teatro.cli import app
from teatro.cli.command_names import names
from teatro.conversation import registry

OPENING = """# Commands

This page is generated from the commands' own help, which `teatro COMMAND --help` prints. `teatro "goal"` is
`teatro exec "goal"`, and `teatro` alone is `teatro chat`. With `--host NAME` or `--host user@host` in front, a command
runs on [that machine](remote.md).
"""


def as_text() -> str:
    commands = {name: app.load(name) for name in names()}
    index = "".join(
        f"| [`{name}`](#teatro-{name}) | {_cell(c.get_short_help_str(200))} |\n" for name, c in commands.items()
    )
    task_flags = set(_flags(commands[app.DEFAULT]))
    sections = [part for name, command in commands.items() for part in _sections(command, [name], task_flags)]
    slash = "".join(
        f"| `{_cell(f'/{each.name} {each.usage}')}` | {_cell(each.purpose)} |\n"
        for each in registry.built_in().values()
    )
    heading = "| Command | Purpose |\n|---|---|\n"
    return "\n".join([OPENING, heading + index, *sections, "## In the chat\n", heading + slash])


def _sections(command: Any, path: list[str], task_flags: set[tuple[str, str]]) -> Iterator[str]:
    name = " ".join(["teatro", *path])
    yield f"{'#' * (len(path) + 1)} {name}\n"
    yield _prose(command.help) + "\n"
    flags = _flags(command)
    shared = [flag for flag in flags if flag in task_flags]
    if path != [app.DEFAULT] and len(shared) > len(task_flags) / 2:
        missing = ", ".join(
            f"`{flag}`" for flag in sorted(dict(task_flags).keys() - dict(flags)) if flag.startswith("-")
        )
        yield f"It takes the flags of [`exec`](#teatro-exec){f', but for {missing}' if missing else ''}.\n"
        flags = [flag for flag in flags if flag not in task_flags]
    if flags:
        yield "| Argument | Meaning |\n|---|---|\n" + "".join(f"| `{_cell(a)}` | {_cell(b)} |\n" for a, b in flags)
    examples = re.sub(r"(?m)^\s*Example[^:]*:|\x08", "", command.epilog or "").strip()
    yield "```\n" + "".join(f"{line.strip()}\n" for line in examples.splitlines() if line.strip()) + "```\n"
    for verb, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from _sections(each, [*path, verb], task_flags)


def _flags(command: Any) -> list[tuple[str, str]]:
    context = typer.Context(command)
    records = (parameter.get_help_record(context) for parameter in command.params)
    return [(r[0] if r[0].startswith("-") else r[0].partition(" <")[0].upper(), r[1]) for r in records if r]


def _prose(text: str) -> str:
    return re.sub(r"[ \t]+", " ", text.replace("\b", "")).strip()


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    print(as_text(), end="")
