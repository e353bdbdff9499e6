"""Notices files that look like Teatro's settings but are never read, so that no rule is lost without a word."""

import os

from teatro_core.util.project import folders_down
from teatro_lib.settings.layers import PROJECT_DIRECTORY, Loaded
from teatro_lib.settings.trust import CONFIG

BESIDE = (".teatro.json", ".teatrorc", ".teatrorc.json", ".teatro.toml", ".teatro.yaml", ".teatro.yml")
INSIDE = ("settings.json", "config.jsonc", "config.json5", "config.toml", "config.yaml", "config.yml")


def misplaced_settings(loaded: Loaded) -> list[str]:
    """Returns a sentence for each such file, which says where its content belongs."""
    owners = {os.path.join(each, PROJECT_DIRECTORY): each for each in folders_down(loaded.project, loaded.folder)}
    user_home = loaded.environment.get("HOME", "/")
    belongs_in = {os.path.join(user_home, ".config", "teatro", CONFIG): loaded.home.path}
    for directory, folder in (owners | {loaded.home.path: user_home}).items():
        belongs_in |= {f"{folder}/{name}": directory for name in BESIDE}
        belongs_in |= {f"{directory}/{name}": directory for name in INSIDE}
    return [
        f"{path} is not read. Settings belong in {os.path.join(directory, CONFIG)}."
        for path, directory in belongs_in.items()
        if os.access(path, os.F_OK) and os.path.realpath(path) not in map(os.path.realpath, loaded.paths)
    ]
