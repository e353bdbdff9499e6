"""Tells what a task would take from the files of other coding agents."""

from teatro.config import subagents
from teatro.config.claude_settings import claude_settings
from teatro.services.instruction_files import instruction_readings
from teatro_lib.other_agents import plugin_contents, servers, skill_readings
from teatro_lib.other_agents.plugin_hooks import plugin_hooks
from teatro_lib.other_agents.reading import Reading
from teatro_lib.settings.layers import Loaded


def readings(loaded: Loaded) -> list[Reading]:
    found: list[Reading] = []
    found += instruction_readings(loaded)
    found += [*skill_readings.readings(loaded), *subagents.readings(loaded)]
    found += [reading for file in claude_settings(loaded).values() for reading in file.readings]
    found += [parsed.reading(root) for root, parsed in plugin_hooks(loaded.home).items()]
    found += [*servers.readings(loaded), *plugin_contents.readings(loaded.home)]
    return found
