"""Reads a skill or a command as Claude Code does: its placeholders, its shell lines and who may call it."""

import re
from typing import NamedTuple

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_start
from teatro_lib.skills.document import Document
from teatro_lib.skills.places import Entry
from teatro_lib.skills.slash import MAX_PROMPT_LENGTH, words_in

_SHELL_LINE = r"(?ms)(?<!\S)!`([^`\n]+)`|^[ \t]*```![ \t]*\n(.*?)\n[ \t]*```"


class Expansion(NamedTuple):
    prompt: str
    shell_lines: tuple[str, ...]


def description_of(document: Document) -> str:
    return " ".join(filter(None, (document.description, document.field("when_to_use"))))


def is_explicit_only(skill: Entry) -> bool:
    """Whether Codex's settings for a skill leave it to the user to enable."""
    settings = read_start(f"{skill.folder}/agents/openai.yaml", 64_000) if skill.foreign and skill.folder else b""
    return bool(settings and re.search(rb"(?im)^[^#\n]*\ballow_implicit_invocation: *false\b", settings))


def is_model_only(document: Document) -> bool:
    return document.field("user-invocable").partition(" #")[0].lower() in ("false", "no", "off")


def shell_lines(body: str) -> list[str]:
    return [inline or block for inline, block in re.findall(_SHELL_LINE, body)]


def with_variables(text: str, entry: Entry, project: str) -> str:
    values = {"CLAUDE_PROJECT_DIR": project, "CLAUDE_SKILL_DIR": entry.folder, **entry.variables}
    return re.sub(r"\$\{(CLAUDE_\w+)\}", lambda at: values.get(at[1]) or at[0], text)


def expand(entry: Entry, document: Document, arguments: str, project: str) -> Expansion:
    """The shell lines are found before the arguments go in, so that no argument becomes one."""
    arguments, template = arguments.strip(), with_variables(document.body, entry, project)
    words, names = words_in(arguments), document.items("arguments")
    values = {name: "" for name in names if name.isidentifier()} | {"ARGUMENTS": arguments}
    pattern = rf"(\\?)\$(ARGUMENTS\[\d+\]|(?:{'|'.join(values)})\b|\d+\b(?!\.\d))"
    values |= dict(zip(names, words, strict=False)) | {"ARGUMENTS": arguments}
    for number, word in enumerate(words):
        values[str(number)] = values[f"ARGUMENTS[{number}]"] = word
    used = [key for escaped, key in re.findall(pattern, template) if not escaped and key in values]
    if sum(len(values[key]) for key in used) > MAX_PROMPT_LENGTH:
        raise UsageError(f"/{entry.name} would grow past {MAX_PROMPT_LENGTH:,} characters. Give it less text.")

    def filled(text: str) -> str:
        return re.sub(pattern, lambda at: at[0][1:] if at[1] else values.get(at[2], at[0]), text)

    prompt = filled(template) + (f"\n\nARGUMENTS: {arguments}" if arguments and not used else "")
    return Expansion(prompt, tuple(map(filled, shell_lines(template))))
