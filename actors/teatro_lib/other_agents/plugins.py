"""Finds the installed plugins and their parts, which are laid out as Claude Code's are."""

import os
from typing import Any, Literal

from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import folder_entries, read_text
from teatro_core.util.json_document import parse_document
from teatro_core.util.project import is_within

FOLDER = "plugins"
DATA_FOLDER = "plugin-data"
MANIFEST = ".claude-plugin/plugin.json"
DEFAULT_FILES = {"hooks": "hooks/hooks.json", "mcpServers": ".mcp.json"}


class Plugin(Struct, frozen=True):
    """`root` holds its files. `data` is for what it saves, and outlasts an update."""

    name: str
    root: str
    data: str = ""

    @property
    def variables(self) -> dict[str, str]:
        """Its files refer to these as `${NAME}`, and its programs get them in their environment."""
        return {"CLAUDE_PLUGIN_ROOT": self.root, "CLAUDE_PLUGIN_DATA": self.data}

    def manifest(self) -> dict[str, Any]:
        """A plugin need not have one. Raises `UsageError` if it is broken."""
        path = os.path.join(self.root, MANIFEST)
        text = read_text(path)
        return {} if text is None else parse_document(text, path)

    def places(self, kind: Literal["skills", "commands", "agents"]) -> list[str]:
        """Returns the folders and files of a kind. The manifest adds to `skills/`, and replaces the other two."""
        named = [each for each in self._declared(kind) if isinstance(each, str)]
        return self._existing([kind, *named] if kind == "skills" or not named else named)

    def documents(self, kind: Literal["hooks", "mcpServers"]) -> list[tuple[str, str | dict[str, Any]]]:
        """Returns each source of a kind with its path: a file's text, or an object that the manifest holds."""
        declared = self._declared(kind)
        paths = self._existing([DEFAULT_FILES[kind], *(each for each in declared if isinstance(each, str))])
        inline = [(os.path.join(self.root, MANIFEST), each) for each in declared if isinstance(each, dict)]
        return [*((path, read_text(path) or "{}") for path in paths), *inline]

    def _declared(self, kind: str) -> list[Any]:
        try:
            value = self.manifest().get(kind, [])
        except UsageError:  # `teatro plugins list` reports it, and the default places still serve.
            return []
        return value if isinstance(value, list) else [value]

    def _existing(self, names: list[str]) -> list[str]:
        paths = dict.fromkeys(os.path.normpath(os.path.join(self.root, name)) for name in names)
        return [path for path in paths if is_within(path, self.root) and os.path.exists(path)]


def plugin_named(home: Home, name: str) -> Plugin:
    return Plugin(name, home.file(FOLDER, name), home.file(DATA_FOLDER, name))


def installed(home: Home) -> list[Plugin]:
    names = (entry.name for entry in folder_entries(home.file(FOLDER)) if entry.is_dir())
    return [plugin_named(home, name) for name in sorted(names) if not name.startswith(".")]
