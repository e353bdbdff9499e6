"""Reads a folder's instruction files as a task would, for `teatro info` and `teatro trust`."""

import os

from teatro.config.options import task_options
from teatro.config.policy import BuiltPolicy, build_policy
from teatro_core.messages.policy import Policy
from teatro_core.runtime.errors import UsageError
from teatro_lib.other_agents.instructions import Instructions
from teatro_lib.other_agents.reading import Reading
from teatro_lib.other_agents.trust import NeedsTrust
from teatro_lib.settings.layers import Loaded


def instruction_readings(loaded: Loaded) -> list[Reading]:
    files = _read(loaded)
    files.survey()
    return list(files.readings.values())


def outside_instructions(loaded: Loaded) -> list[NeedsTrust]:
    subjects = ("this file outside the repository is sent to the model as instructions",)
    return [NeedsTrust(each.trust_name(loaded.project), each.target, subjects) for each in _read(loaded).outside]


def _read(loaded: Loaded) -> Instructions:
    try:
        built = build_policy(loaded)
    except UsageError:  # No task starts with a broken policy, and that is where the error is shown.
        built = BuiltPolicy(Policy(home=os.path.realpath(loaded.environment.get("HOME", "/"))))
    return Instructions(loaded.home, task_options(loaded, (), built), loaded.environment)
