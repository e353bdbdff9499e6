"""Finds the project's scripts that a task's hooks and MCP servers run, with the digest that each must have."""

import os
import re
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
    line, folder = hook.command, hook.claude.folder if hook.claude else ""
    if hook.claude:
        line = re.sub(r"\$CLAUDE_PROJECT_DIR\b|\$\{CLAUDE_PROJECT_DIR(?::?-[^}]*)?\}", ".", line)
    names = [os.path.join(folder, name) for name in scripts_of_line(line, os.path.join(loaded.project, folder))]
    return replace(hook, scripts=tuple(expected_digests(loaded, names).items()))
