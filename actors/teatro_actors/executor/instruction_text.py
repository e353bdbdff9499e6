"""Words the instruction files for the model: those of a task's start, and those that come with a file."""

import os
from collections.abc import Container, Iterable
from zlib import crc32

from teatro_actors.executor.excerpts import shares
from teatro_actors.executor.tool import clip, text
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Intent, Text
from teatro_core.runtime.home import Home
from teatro_lib.other_agents.homes import HOME_VARIABLES
from teatro_lib.other_agents.instructions import MAX_SIZE, Instruction, Instructions

MAX_DESCRIPTION_SIZE = 1024
MAX_TOUCHED_PATHS = 100


def read(
    home: Home, options: TaskOptions, environment: dict[bytes, bytes], at_home: bool = True
) -> Instructions | None:
    if options.lean or options.direct:
        return None
    variables = {name: os.fsdecode(environment.get(name.encode(), b"")) for name in HOME_VARIABLES}
    return Instructions(home, options, variables, beyond_project=at_home)


def at_start(files: Instructions, options: TaskOptions) -> Text:
    sections = map(_section, files.at_start, _instruction_shares(files.at_start, options))
    return tuple(part for section in sections for part in (*text("\n"), *section))[1:]


def for_files(
    paths: Iterable[str], files: Instructions, options: TaskOptions, known: Container[str] = ()
) -> dict[str, Text]:
    """Returns what the model must know to work on some files. Each key stands for a content, so copies share one."""
    keyed = {f"{crc32(each.content):08x}{len(each.content):x}": each for each in files.for_files(paths)}
    new = {key: each for key, each in keyed.items() if key not in known}
    sizes = _instruction_shares(list(new.values()), options)
    return {key: _section(each, size) for (key, each), size in zip(new.items(), sizes, strict=True)}


def touched_by(intent: Intent | None, named: list[str]) -> list[str]:
    """Lists a call's real paths: those that the gate resolved, and the files that its command has `named`."""
    paths = [*intent.writes, *intent.reads] if intent else []
    return [*paths, *map(os.path.realpath, named[:MAX_TOUCHED_PATHS])][:MAX_TOUCHED_PATHS]


def _instruction_shares(found: list[Instruction], options: TaskOptions) -> list[int]:
    limit = min([MAX_SIZE, *(model.context_window for model in options.models[:1])])
    return shares([len(each.description.encode()[:MAX_DESCRIPTION_SIZE] or each.text) for each in found], limit)


def _section(instruction: Instruction, share: int) -> Text:
    name, data = instruction.name, instruction.description.encode() or instruction.text
    quoted = clip(data, 0, share, instruction.path)
    if instruction.description:
        return text(f"Read {name} first if this fits the task: ", quoted, "\n")
    places = " in ".join(filter(None, (", ".join(instruction.globs), instruction.scope and f"{instruction.scope}/")))
    cut = f"\n[Cut after {share} bytes. Read the file for the rest.]" if share < len(data) else ""
    return text(f"Instructions from {name}{places and f', for {places}'}:\n", quoted, f"{cut}\n")
