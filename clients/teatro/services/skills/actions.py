"""Lists, finds, installs and removes skills."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from teatro.services.caller import Caller
from teatro.services.skills.manage import Change, Row, SkillStore
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_lib.other_agents.skill_files import all_skills, places_in
from teatro_lib.settings.config import unset_setting
from teatro_lib.settings.edit import Scope

if TYPE_CHECKING:
    from teatro.services.skills.catalogue import Listing


def listing(caller: Caller) -> list[Row]:
    store = _store(caller)
    rows = store.rows([name for name, skill in caller.load().settings.skills.items() if skill.enabled])
    for problem in [row.problem for row in rows if row.problem] + store.role_problems():
        caller.warn(problem)
    return rows


def search(caller: Caller, words: Sequence[str], *, limit: Annotated[int, Meta(ge=1, le=100)] = 10) -> "list[Listing]":
    from teatro.services.skills import catalogue

    return catalogue.search(" ".join(words), limit, caller.environment)


def install(
    caller: Caller,
    source: str,
    *,
    skill: Sequence[str] = (),
    every: bool = False,
    project: bool = False,
    force: bool = False,
) -> list[Change]:
    return _store(caller).install(source, caller.folder, skill, every=every, in_project=project, force=force)


def refresh(caller: Caller, names: Sequence[str] = (), *, force: bool = False) -> list[Change]:
    return _store(caller).refresh(names, force)


def remove(caller: Caller, name: str, *, project: bool = False, in_home: bool = False) -> list[Change]:
    if project and in_home:
        raise UsageError("Give --project or --global, not both.")
    change = _store(caller).remove(name, "project" if project else "home" if in_home else None)
    try:
        _turn_off(caller, change.name)
    except TeatroError as error:
        caller.warn(f"Your settings may still turn it on. {error}")
    return [change]


def _turn_off(caller: Caller, name: str) -> None:
    """A setting that turns on a skill which is gone would warn at every task."""
    loaded = caller.load()
    if name not in all_skills(places_in(loaded.home, loaded.project, loaded.folder, loaded.environment)):
        for layer in loaded.layers:
            if layer.directory and layer.values.get(("skills", name, "enabled")):
                unset_setting(Scope(loaded.home, layer.directory), f"skills.{name}.enabled")


def _store(caller: Caller) -> SkillStore:
    return SkillStore(caller.home, caller.project, caller.environment)
