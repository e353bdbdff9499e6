"""Says where other agents list MCP servers. Every task asks, so this loads no reader."""

import os

from teatro_core.util.project import folders_down
from teatro_lib.settings.layers import Loaded

PROJECT_FILE = ".mcp.json"


def project_files(loaded: Loaded) -> list[str]:
    """Lists the nearest first."""
    paths = (os.path.join(folder, PROJECT_FILE) for folder in reversed(folders_down(loaded.project, loaded.folder)))
    return [path for path in paths if os.path.lexists(path)]


def claude_file(loaded: Loaded) -> str:
    return _user_file(loaded, "CLAUDE_CONFIG_DIR", "", ".claude.json")


def codex_file(loaded: Loaded) -> str:
    return _user_file(loaded, "CODEX_HOME", ".codex", "config.toml")


def cursor_file(loaded: Loaded) -> str:
    return _user_file(loaded, "", ".cursor", "mcp.json")


def claude_settings_file(loaded: Loaded) -> str:
    return _user_file(loaded, "CLAUDE_CONFIG_DIR", ".claude", "settings.json")


def may_have_servers(loaded: Loaded) -> bool:
    is_listed = any(find(loaded) for find in (project_files, claude_file, codex_file, cursor_file))
    return is_listed or os.path.isdir(loaded.home.file("plugins"))


def _user_file(loaded: Loaded, variable: str, usual_folder: str, name: str) -> str:
    """Returns nothing if there is no such file."""
    folder = loaded.environment.get(variable) or os.path.join(loaded.environment.get("HOME", ""), usual_folder)
    path = os.path.normpath(os.path.join(folder, name))
    return path if os.path.isabs(path) and os.path.exists(path) else ""
