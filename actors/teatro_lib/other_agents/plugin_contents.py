"""Tells what a plugin holds and what it would run, without running any of it."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.other_agents.allowed_tools import written_items
from teatro_lib.other_agents.commands import shell_lines
from teatro_lib.other_agents.plugin_hooks import entries_in
from teatro_lib.other_agents.plugins import MANIFEST, Plugin, installed
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.servers import described, plugin_servers
from teatro_lib.skills.document import read_document

# Each part has a key in the manifest, a usual place, or both.
UNSUPPORTED = {
    "language servers": ("lspServers", ".lsp.json"),
    "output styles": ("outputStyles", "output-styles"),
    "monitors": ("monitors", "monitors"),
    "themes": ("themes", "themes"),
    "workflows": ("workflows", "workflows"),
    "programs for PATH": ("", "bin"),
    "settings": ("settings", "settings.json"),
    "options to ask for": ("userConfig", ""),
    "channels": ("channels", ""),
    "other plugins that it needs": ("dependencies", ""),
}


class Contents(Struct, frozen=True):
    """`runs` has a line for each hook, MCP server and shell line, and for the tools that a command allows."""

    version: str
    description: str
    skills: list[str]
    commands: list[str]
    agents: list[str]
    runs: list[str]
    skipped: list[Skipped]


def contents_of(plugin: Plugin) -> Contents:
    skipped: list[Skipped] = []
    runs: list[str] = []
    manifest: dict[str, Any] = {}
    try:
        manifest = plugin.manifest()
    except UsageError as error:
        skipped.append(Skipped(MANIFEST, str(error)))
    for part, lines in (("hooks", _hooks), ("MCP servers", _servers)):
        try:
            runs += lines(plugin)
        except UsageError as error:
            skipped.append(Skipped(part, str(error)))
    skills = {os.path.dirname(path): path for path in _texts(plugin.places("skills")) if _is_skill(path)}
    commands = {os.path.dirname(path) if _is_skill(path) else path: path for path in _texts(plugin.places("commands"))}
    for place, path in (skills | commands).items():
        runs += [f"{_name(place)}, when it is used: {line}" for line in _when_used(path)]
    for part, (key, place) in UNSUPPORTED.items():
        if manifest.get(key) or (place and os.path.exists(os.path.join(plugin.root, place))):
            skipped.append(Skipped(part, "Teatro does not take these from a plugin."))
    return Contents(
        version=str(manifest.get("version", "")),
        description=str(manifest.get("description", "")),
        skills=list(map(_name, skills)),
        commands=list(map(_name, commands)),
        agents=list(map(_name, _texts(plugin.places("agents")))),
        runs=runs,
        skipped=skipped,
    )


def readings(home: Home) -> list[Reading]:
    """The readers of skills, hooks and servers report on those parts."""
    return [
        Reading(path=plugin.root, kind="plugin", honoured=1, skipped=tuple(contents_of(plugin).skipped))
        for plugin in installed(home)
    ]


def _servers(plugin: Plugin) -> Iterator[str]:
    return (f"MCP server {name}: {described(entry)}" for name, entry in plugin_servers(plugin).items())


def _hooks(plugin: Plugin) -> Iterator[str]:
    return (f"hook {entry.event}: {entry.program}" for entry in entries_in(plugin))


def _when_used(path: str) -> list[str]:
    try:
        document = read_document(path)
    except UsageError:  # Such a file cannot be used, so it runs nothing.
        return []
    allowed = written_items(document)
    return shell_lines(document.body) + ([f"allows {', '.join(allowed)}"] if allowed else [])


def _texts(places: list[str]) -> Iterator[str]:
    for place in places:
        below = (os.path.join(folder, name) for folder, _, names in os.walk(place) for name in names)
        paths = sorted(below) if os.path.isdir(place) else [place]
        yield from (path for path in paths if path.endswith(".md") and not path.lower().endswith("/readme.md"))


def _is_skill(path: str) -> bool:
    return path.lower().endswith("/skill.md")


def _name(place: str) -> str:
    return os.path.basename(place).removesuffix(".md")
