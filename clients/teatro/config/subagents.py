"""Gives a task its custom subagents, and decides the model and the hooks of each."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from teatro.config.choice import Choice, Chooser
from teatro.config.resolved import LOCAL_PROVIDER
from teatro_core.messages.hooks import Hook
from teatro_core.messages.model import Model
from teatro_core.messages.policy import Policy
from teatro_core.messages.subagents import Subagent
from teatro_core.runtime.errors import UsageError
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.skill_files import places_in
from teatro_lib.other_agents.subagents import SubagentFile, subagent_files
from teatro_lib.other_agents.tool_names import own_subagent
from teatro_lib.other_agents.trust import NeedsTrust, is_declined, is_trusted
from teatro_lib.settings.layers import Loaded
from teatro_lib.settings.schema import Tier

TIERS: dict[str, Tier] = {"haiku": "fast", "sonnet": "standard", "opus": "strong"}
TIERS |= {tier: tier for tier in TIERS.values()}


class _Hooks(NamedTuple):
    running: tuple[Hook, ...] = ()
    waiting: int = 0
    described: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    notice: str = ""


def custom_subagents(
    chooser: Chooser, first: Choice, build: Callable[[Choice], Model]
) -> tuple[tuple[Subagent, ...], list[Choice], list[str]]:
    """Returns the subagents, the models that need a key besides `first`, and notices for the user."""
    subagents, notices, choices, models = [], [], dict[str, Choice](), dict[str, Model]()
    for file in _files(chooser.loaded):
        if file.subagent is None:
            notices += [] if file.entry.foreign else [f"Left out {file.entry.location}. {file.skipped[0].reason}"]
            continue
        choice = first
        try:
            choice = _choice(file, chooser, first)
        except UsageError as error:
            notices += [] if file.entry.foreign else [f"{file.subagent.tool} has the task's model. {error}"]
        if choice.ref != first.ref and choice.ref not in models:
            choices[choice.ref], models[choice.ref] = choice, build(choice)
        hooks = _hooks(file, chooser.loaded)
        notices += [hooks.notice] if hooks.notice else []
        subagents.append(replace(file.subagent, model=models.get(choice.ref), hooks=hooks.running))
    return tuple(subagents), [*choices.values()], notices


def bound_by_name(policy: Policy, subagents: Iterable[Subagent]) -> Policy:
    """Extends each rule for `Agent(NAME)` to the subagent that has that `name` in a file of another name."""
    others = [(tool, each.tool) for each in subagents if each.name and (tool := own_subagent(each.name)) != each.tool]
    rules = (replace(rule, tool=own) for tool, own in others for rule in policy.rules if rule.tool == tool)
    disabled = (own for tool, own in others if tool in policy.disabled)
    return replace(policy, rules=(*policy.rules, *rules), disabled=(*policy.disabled, *disabled))


def readings(loaded: Loaded) -> Iterator[Reading]:
    chooser, first = Chooser(loaded), None
    files = _files(loaded)
    with suppress(UsageError):  # With no model set up, nothing can be said of the subagents' own.
        first = chooser.choose() if files else None
    for file in files:
        hooks = _hooks(file, loaded)
        skipped = file.skipped + hooks.skipped
        try:
            if first:
                _choice(file, chooser, first)
        except UsageError as error:
            skipped += (Skipped(f"model: {_model_of(file)}", f"{error} It has the task's model."),)
        honoured = 1 + len(hooks.running) if file.subagent else 0
        path = file.entry.location
        yield Reading(path=path, kind="subagent", honoured=honoured, waiting=hooks.waiting, skipped=skipped)


def needing_trust(loaded: Loaded) -> Iterator[NeedsTrust]:
    for file in _files(loaded):
        if file.subagent and file.entry.origin == "project":
            subjects = [f"uses the model {model}"] if "/" in (model := _model_of(file)) else []
            subjects += [f"has the {hook}" for hook in _hooks(file, loaded).described]
            if subjects:
                shown = tuple(f"{file.subagent.tool} {subject}" for subject in subjects)
                yield NeedsTrust(file.entry.location, _trust_content(file), shown)


def _trust_content(file: SubagentFile) -> str:
    return f"{_model_of(file)}\n{file.document.fields.get('hooks', '')}"


def _is_trusted(file: SubagentFile, loaded: Loaded) -> bool:
    return file.entry.origin != "project" or is_trusted(loaded, file.entry.location, _trust_content(file))


def _hooks(file: SubagentFile, loaded: Loaded) -> _Hooks:
    """A hook may be all that keeps a subagent from some call, so one that does not run is named at the start."""
    if not file.subagent or not (written := file.document.fields.get("hooks", "")).strip():
        return _Hooks()
    if file.entry.origin == "plugin":
        return _Hooks(skipped=(Skipped("hooks", "Claude Code ignores those of a plugin's subagent too."),))
    from teatro.config.scripts import with_scripts
    from teatro_lib.other_agents.subagent_hooks import hook_entries, parse_hooks

    lost = f"{file.subagent.tool} has hooks that do not run."
    try:
        entries = hook_entries(written)
    except UsageError as error:
        return _Hooks(skipped=(Skipped("hooks", str(error)),), notice=f"{lost} {error}")
    inside = file.entry.location.removeprefix(loaded.project) if file.entry.origin == "project" else ""
    parsed = parse_hooks(entries, re.split(r"/\.(?:claude|agents|teatro)/agents/", inside)[0].lstrip("/"))
    found = _Hooks(described=tuple(entry.describe() for entry in entries), skipped=tuple(parsed.skipped))
    if parsed.hooks and not _is_trusted(file, loaded):
        notice = "" if is_declined(loaded.home, file.entry.location) else f"{lost} They wait for `teatro trust`."
        return found._replace(waiting=parsed.honoured, notice=notice)
    notice = f"{lost} `teatro info` says why." if parsed.lost_guards else ""
    return found._replace(running=tuple(with_scripts(hook, loaded) for hook in parsed.hooks), notice=notice)


def _files(loaded: Loaded) -> list[SubagentFile]:
    return subagent_files(places_in(loaded.home, loaded.project, loaded.folder, loaded.environment))


def _model_of(file: SubagentFile) -> str:
    return re.sub(r"\s#.*|\[1m\]$", "", file.document.field("model"))


def _choice(file: SubagentFile, chooser: Chooser, first: Choice) -> Choice:
    """Only `PROVIDER/ID` can lead to another provider, and in a project's file that waits for trust."""
    name, provider = _model_of(file), first.provider
    if name.lower() in ("", "inherit"):
        return first
    if tier := TIERS.get(name.lower()):
        own = (model for model, entry in provider.entry.models.items() if entry.tier == tier)
        if model := next(own, provider.preset.tiers.get(tier)):
            return Choice(provider, model, first.key)
        raise UsageError(f"{provider.name} has no {tier} model. `teatro model add ID --tier {tier}` gives it one.")
    if "/" not in name:
        if file.entry.foreign and not (name in provider.entry.models or name.startswith(provider.preset.ids)):
            raise UsageError(f"{name} is not known as a model of {provider.name}.")
        return Choice(provider, name, first.key)
    choice = chooser.fallback(name, first)
    if choice.provider.name != provider.name:
        if not _is_trusted(file, chooser.loaded):
            raise UsageError(f"{name} is another provider's, which waits for `teatro trust`.")
        if choice.provider.name == LOCAL_PROVIDER:
            raise UsageError("The local model is started only for a task that uses it itself.")
        chooser.require_key(choice)
    return choice
