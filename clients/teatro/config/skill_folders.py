"""Finds the folders of the user's skills, which a task may read and run, and says whether there may be subagents."""

import os

from teatro_core.messages.policy import Policy
from teatro_core.util.files import folder_entries
from teatro_core.util.project import folders_down, is_within
from teatro_lib.policy.paths import CREDENTIAL_STORES
from teatro_lib.settings.layers import Loaded


def skill_folders(loaded: Loaded, policy: Policy) -> tuple[str, ...]:
    """Returns real paths. A skill is often a link to a folder of the user's elsewhere."""
    found, user = [], policy.home
    of_others = (f"{top}/skills" for top in (f"{user}/.agents", policy.claude_home, policy.codex_home) if top)
    own = (loaded.home.file("skills"), loaded.home.file("plugins"))
    for folder in filter(os.path.isdir, (*own, *(each for each in of_others if not is_within(each, loaded.project)))):
        links = (each.path for each in folder_entries(folder) if each.is_symlink())
        found += [folder, *(link for link in links if os.path.isfile(f"{link}/SKILL.md"))]
    if not found:
        return ()
    # No link, whoever made it, may open a credential store.
    stores = [*policy.private, *(f"{user}/{name}" for name in CREDENTIAL_STORES)]
    return tuple(
        real
        for real in dict.fromkeys(map(os.path.realpath, found))
        if real in own or not any(is_within(real, store) or is_within(store, real) for store in stores)
    )


def may_have_subagents(loaded: Loaded, policy: Policy) -> bool:
    """This spares most tasks the loading of the reader."""
    tops = (*folders_down(loaded.project, loaded.folder), policy.home)
    folders = [f"{top}/{name}/agents" for top in tops for name in (".teatro", ".agents", ".claude")]
    folders += [f"{policy.claude_home}/agents", loaded.home.file("agents"), loaded.home.file("plugins")]
    return any(map(os.path.isdir, folders))
