"""Finds the project's scripts that a task's hooks and MCP servers run, with the digest that each must have."""

from collections.abc import Iterable

from msgspec.structs import replace

from teatro_core.messages.hooks import Hook
from teatro_lib.settings.layers import Loaded
from teatro_lib.settings.scripts import current_digests, scripts_of_line, trusted_digests


def expected_digests(loaded: Loaded, names: Iterable[str]) -> dict[str, str]:
    """--trust accepts each script as it is when the task starts."""
    if loaded.trusts_all:
        return current_digests(loaded.project, names)
    return trusted_digests(loaded.home, loaded.project, names)


def with_scripts(hook: Hook, loaded: Loaded) -> Hook:
    return replace(hook, scripts=tuple(expected_digests(loaded, scripts_of_line(hook.command, loaded.project)).items()))
