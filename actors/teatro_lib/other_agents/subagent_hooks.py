"""Reads the hooks in a subagent's front matter. They run for its own calls, and can only restrict those."""

import msgspec
import yaml
from msgspec.structs import replace

from teatro_core.runtime.errors import UsageError
from teatro_lib.other_agents.claude_hooks import TOOL_EVENTS, Entry, ParsedHooks, entries_of, parse_entries
from teatro_lib.other_agents.reading import Skipped

MAX_LENGTH = 20_000


def hook_entries(written: str) -> list[Entry]:
    """`written` is the value of the key `hooks`. Raises `UsageError`."""
    if len(written) > MAX_LENGTH:
        raise UsageError(f"They are longer than {MAX_LENGTH:,} characters.")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(written)):  # A few can stand for gigabytes.
            raise UsageError("They use a YAML alias. Write them out.")
        return list(entries_of(msgspec.json.decode(msgspec.json.encode(yaml.safe_load(written)))))
    except (yaml.YAMLError, ValueError, TypeError, OverflowError, RecursionError):
        raise UsageError("They are not valid YAML.") from None


def parse_hooks(entries: list[Entry], folder: str) -> ParsedHooks:
    """`folder` is their `CLAUDE_PROJECT_DIR`, relative to the project."""
    parsed = parse_entries([entry for entry in entries if entry.event in TOOL_EVENTS], folder, {})
    parsed.hooks = [replace(x, claude=replace(x.claude, may_allow=False)) for x in parsed.hooks if x.claude]
    others = (entry for entry in entries if entry.event not in TOOL_EVENTS)
    parsed.skipped += [Skipped(entry.describe()[:200], "a subagent runs only the hooks of tools") for entry in others]
    return parsed
