"""Finds the files of other agents that `teatro trust` and the chat's question cover."""

from teatro.config import subagents
from teatro.config.claude_settings import claude_settings
from teatro.services.instruction_files import outside_instructions
from teatro_lib.git.held import printable
from teatro_lib.other_agents import servers, skill_readings
from teatro_lib.other_agents.trust import NeedsTrust, is_trusted, is_users_own
from teatro_lib.settings.layers import Loaded


def other_agents_files(loaded: Loaded) -> list[NeedsTrust]:
    """Lists each file that loosens a rule or runs a program, whether it is trusted or not."""
    files: list[NeedsTrust] = []
    files += outside_instructions(loaded)
    files += [*skill_readings.needing_trust(loaded), *subagents.needing_trust(loaded)]
    files += servers.needing_trust(loaded)
    files += [file.needs_trust for file in claude_settings(loaded, for_trust=True).values() if file.needs_trust]
    return [file for file in files if file.subjects and not is_users_own(loaded, file.path)]


def untrusted(loaded: Loaded, files: list[NeedsTrust]) -> list[NeedsTrust]:
    return [file for file in files if file.has_removals or not is_trusted(loaded, file.path, file.content)]


def subjects_of(file: NeedsTrust) -> list[str]:
    return [printable(subject) for subject in file.subjects]


def awaiting_trust(loaded: Loaded) -> set[tuple[str, str]]:
    """Names all that waits for trust, so that a later addition can be told from what the user has accepted."""
    layers = {(layer.directory, "") for layer in loaded.layers if layer.kind == "project" and layer.waits_for_trust}
    files = untrusted(loaded, other_agents_files(loaded))
    return layers | {(file.path, text) for file in files for text in (file.content, *file.subjects)}
