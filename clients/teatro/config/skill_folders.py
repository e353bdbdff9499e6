"""Finds the folders of the user's skills, which a task may read and run, and says whether there may be subagents."""

import os

from teatro_core.util.files import folder_entries
from teatro_core.util.project import folders_down
from teatro_lib.settings.layers import Loaded


def skill_folders(loaded: Loaded, user: str) -> tuple[str, ...]:
    """Returns real paths. A skill is often a link to a folder of the user's elsewhere."""
    found = []
    of_others = (f"{user}/{name}/skills" for name in (".agents", ".claude", ".codex"))
    for folder in filter(os.path.isdir, (loaded.home.file("skills"), loaded.home.file("plugins"), *of_others)):
        links = (each.path for each in folder_entries(folder) if each.is_symlink())
        found += [folder, *(link for link in links if os.path.isfile(f"{link}/SKILL.md"))]
    return tuple(dict.fromkeys(map(os.path.realpath, found)))


def may_have_subagents(loaded: Loaded, user: str) -> bool:
    """This spares most tasks the loading of the reader."""
    tops = (*folders_down(loaded.project, loaded.folder), user)
    folders = [f"{top}/{name}/agents" for top in tops for name in (".teatro", ".agents", ".claude")]
    return any(map(os.path.isdir, (*folders, loaded.home.file("agents"), loaded.home.file("plugins"))))
