"""Turns `/NAME ARGUMENTS` into a task's prompt, and the calls whose results go with it."""

import os
from typing import NamedTuple

import msgspec

from teatro.sdk.operations import Operations
from teatro.services.mentions import mentioned_files
from teatro_core.messages.model import ToolCall
from teatro_core.messages.policy import Rule
from teatro_core.runtime.errors import UsageError
from teatro_core.util.project import is_within
from teatro_lib.other_agents import commands
from teatro_lib.other_agents.allowed_tools import allowed_tools, trust_content
from teatro_lib.other_agents.skill_files import Places, all_skills, places_in
from teatro_lib.other_agents.trust import is_trusted
from teatro_lib.settings.layers import load_settings
from teatro_lib.skills import slash
from teatro_lib.skills.places import Entry

MAX_CALLS = 50


class Prompt(NamedTuple):
    """`calls` pass the gate and run before the model is asked. `rules` hold for this task alone."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    rules: tuple[Rule, ...] = ()


def for_goal(goal: str, operations: Operations, trusts: bool) -> Prompt:
    """A goal that names no command, such as one that starts with a path, stays as it is."""
    name, *rest = goal.removeprefix("/").split(maxsplit=1) or [""]
    places = _places(operations)
    if own := slash.custom_commands(places.home, places.project).get(name.lower()):
        return Prompt(slash.expand(own, "".join(rest)))
    entry = all_skills(places).get(name.lower())
    if entry and entry.foreign and not commands.is_model_only(entry.read()):
        return expanded(entry, "".join(rest), operations, trusts)
    return Prompt(goal)


def expanded(entry: Entry, arguments: str, operations: Operations, trusts: bool) -> Prompt:
    """Expands another agent's command or skill. Until it is trusted, a project's runs nothing and reads only there."""
    document, places = entry.read(), _places(operations)
    if not document.body:
        raise UsageError(f"{entry.location} holds no prompt. Write one in it.")
    text, lines = commands.expand(entry, document, arguments, places.project)
    loaded = load_settings(places.home, operations.origin.folder, operations.environment, trust=trusts)
    # In a worktree, a file has the trust of the same text in the project.
    original = loaded.project + entry.location.removeprefix(places.project)
    trusted = entry.origin != "project" or is_trusted(loaded, original, trust_content(document))
    rules = allowed_tools(entry, document, places).rules
    if lines and not trusted:
        operations.notify(
            f"The shell lines of /{entry.name} were not run. To allow them, read it and run `teatro trust`."
        )
        text, lines = f"{text}\n\n[The commands above that are marked with ! have not run.]", ()
    elif rules and not trusted:
        operations.notify(f"The allowed-tools of /{entry.name} wait for `teatro trust`.")
    typed = mentioned_files(arguments, places.folder)
    calls = [_call("bash", command=line, in_bash=True) for line in dict.fromkeys(lines)]
    for folder in dict.fromkeys((places.folder, places.project)):
        for name in mentioned_files(text, folder):
            path = os.path.realpath(os.path.join(folder, os.path.expanduser(name)))
            if trusted or name in typed or is_within(path, places.project):
                calls.append(_call("read_file", path=path))
    if len(set(calls)) > MAX_CALLS:
        raise UsageError(f"/{entry.name} has more than {MAX_CALLS} shell lines and files. Split it.")
    if entry.folder:
        text += f"\n\nThis skill's folder is {entry.folder}."
    return Prompt(text, (*dict.fromkeys(calls),), rules if trusted else ())


def _places(operations: Operations) -> Places:
    return places_in(operations.home, operations.project, operations.folder, operations.environment)


def _call(tool: str, **arguments: object) -> ToolCall:
    return ToolCall(id="", name=tool, arguments=msgspec.json.encode(arguments).decode())
