"""Tells what a task would take from the files of other coding agents."""

from teatro_lib.other_agents.reading import Reading
from teatro_lib.settings.layers import Loaded


def readings(loaded: Loaded) -> list[Reading]:
    found: list[Reading] = []
    return found
