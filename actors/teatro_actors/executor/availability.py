"""Finds which of the things that tools need are missing. Every task's start waits for it, so it runs no program."""

import os

from teatro_actors.executor.language.catalogue import LANGUAGES, usable
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Need
from teatro_core.util.project import folders_down, program_outside


def missing(workspace: Workspace) -> tuple[Need, ...]:
    options, variables = workspace.options, workspace.variables
    search_path = variables.get("PATH", os.defpath)
    folders = folders_down("/", options.folder)
    in_repository = "GIT_DIR" in variables or any(os.path.exists(os.path.join(each, ".git")) for each in folders)
    features = options.features
    is_there: dict[Need, object] = {
        "repository": in_repository and program_outside("git", search_path, options.project),
        "gh": program_outside("gh", search_path, options.project),
        "language_server": _has_language_server(workspace),
        "search_key": features.search_provider == "duckduckgo" or features.search_url or workspace.tool_keys,
    }
    return tuple(need for need, found in is_there.items() if not found)


def _has_language_server(workspace: Workspace) -> bool:
    try:
        return any(usable(language, workspace) for language in LANGUAGES)
    except ToolError:  # A setting is wrong, which the tool explains when it is called.
        return True
