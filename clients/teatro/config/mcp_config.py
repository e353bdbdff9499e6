"""Reads what `--mcp-config` or `mcp_config=` names."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import MAX_FILE_SIZE
from teatro_core.util.json_document import parse_document
from teatro_lib.other_agents.mcp_json import servers_in

Source = str | os.PathLike[str] | Mapping[str, Any]


def read_mcp_config(given: Source | Sequence[Source], folder: str) -> dict[str, Any]:
    """Merges files, JSON texts and mappings into one document. A later server replaces an earlier one of its name."""
    servers: dict[str, Any] = {}
    for source in [given] if isinstance(given, str | os.PathLike | Mapping) else given:
        document = _document(source, folder)
        if not (found := servers_in(document)) and document.keys().isdisjoint(("mcpServers", "servers")):
            raise UsageError('--mcp-config lists no server. Write {"mcpServers": {"NAME": {"command": "…"}}}.')
        servers |= found
    return {"mcpServers": servers}


def _document(source: Source, folder: str) -> dict[str, Any]:
    if isinstance(source, Mapping):
        try:
            return dict(msgspec.to_builtins(dict(source), enc_hook=os.fspath))
        except TypeError:
            raise UsageError("mcp_config may hold only paths and what JSON can.") from None
    if isinstance(source, str) and source.lstrip().startswith("{"):
        return parse_document(source, "The text of --mcp-config")
    try:
        with open(os.path.join(folder, os.path.expanduser(source)), "rb") as file:  # It may be a pipe.
            data = file.read(MAX_FILE_SIZE + 1)
        if len(data) > MAX_FILE_SIZE:
            raise UsageError(f"{source} is larger than {MAX_FILE_SIZE >> 20} MiB, the limit for a settings file.")
        return parse_document(data.decode(), os.fspath(source))
    except OSError as error:
        raise UsageError(f"Cannot read {source}, which --mcp-config names: {error.strerror}.") from None
    except ValueError:
        raise UsageError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
