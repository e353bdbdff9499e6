"""Reads the hooks of the installed plugins, which the user accepted by installing them."""

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.json_document import parse_document
from teatro_lib.other_agents.claude_hooks import Entry, ParsedHooks, entries_of, parse_entries
from teatro_lib.other_agents.plugins import Plugin, installed
from teatro_lib.other_agents.reading import Skipped


def entries_in(plugin: Plugin) -> list[Entry]:
    """Raises `UsageError` if one of its files is broken."""
    sources = plugin.documents("hooks")
    documents = (parse_document(source, path) if isinstance(source, str) else source for path, source in sources)
    return [entry for document in documents for entry in entries_of(document.get("hooks", document))]


def plugin_hooks(home: Home) -> dict[str, ParsedHooks]:
    """Returns them by each plugin's folder."""
    found = {}
    for plugin in installed(home):
        try:
            if entries := entries_in(plugin):
                found[plugin.root] = parse_entries(entries, "", plugin.variables)
        except UsageError as error:
            found[plugin.root] = ParsedHooks(skipped=[Skipped("hooks", str(error))])
    return found
