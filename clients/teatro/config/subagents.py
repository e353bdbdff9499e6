"""Gives a task its custom subagents, and decides the model of each."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from teatro.config.choice import Choice, Chooser
from teatro.config.resolved import LOCAL_PROVIDER
from teatro_core.messages.model import Model
from teatro_core.messages.subagents import Subagent
from teatro_core.runtime.errors import UsageError
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.skill_files import places_in
from teatro_lib.other_agents.subagents import SubagentFile, subagent_files
from teatro_lib.other_agents.trust import NeedsTrust, is_trusted
from teatro_lib.settings.layers import Loaded
from teatro_lib.settings.schema import Tier

TIERS: dict[str, Tier] = {"haiku": "fast", "sonnet": "standard", "opus": "strong"}
TIERS |= {tier: tier for tier in TIERS.values()}


def custom_subagents(
    chooser: Chooser, first: Choice, build: Callable[[Choice], Model]
) -> tuple[tuple[Subagent, ...], list[Choice], list[str]]:
    """Returns the subagents, the models that need a key besides `first`, and notices about Teatro's own files."""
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
        subagents.append(replace(file.subagent, model=models.get(choice.ref)))
    return tuple(subagents), [*choices.values()], notices


def readings(loaded: Loaded) -> Iterator[Reading]:
    chooser, first = Chooser(loaded), None
    files = _files(loaded)
    with suppress(UsageError):  # With no model set up, nothing can be said of the subagents' own.
        first = chooser.choose() if files else None
    for file in files:
        skipped = file.skipped
        try:
            if first:
                _choice(file, chooser, first)
        except UsageError as error:
            skipped += (Skipped(f"model: {_model_of(file)}", f"{error} It has the task's model."),)
        yield Reading(path=file.entry.location, kind="subagent", honoured=1 if file.subagent else 0, skipped=skipped)


def needing_trust(loaded: Loaded) -> Iterator[NeedsTrust]:
    for file in _files(loaded):
        if file.subagent and file.entry.origin == "project" and "/" in (model := _model_of(file)):
            yield NeedsTrust(file.entry.location, model, (f"{file.subagent.tool} uses the model {model}",))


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
        if file.entry.origin == "project" and not is_trusted(chooser.loaded, file.entry.location, name):
            raise UsageError(f"{name} is another provider's, which waits for `teatro trust`.")
        if choice.provider.name == LOCAL_PROVIDER:
            raise UsageError("The local model is started only for a task that uses it itself.")
        chooser.require_key(choice)
    return choice
