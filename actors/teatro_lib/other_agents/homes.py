"""Finds the folders where Claude Code and Codex keep the user's own files."""

import os
from collections.abc import Mapping

HOME_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
MANAGED_FOLDERS = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")  # An administrator writes these.


def agent_homes(user_home: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """Returns Claude Code's and then Codex's real folder. A relative one is none, since a project could hold it."""
    claude = environment.get("CLAUDE_CONFIG_DIR") or os.path.join(user_home, ".claude")
    codex = environment.get("CODEX_HOME") or os.path.join(user_home, ".codex")
    return _real(claude), _real(codex)


def _real(folder: str) -> str:
    return os.path.realpath(folder) if os.path.isabs(folder) else ""
