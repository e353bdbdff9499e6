"""Reads the MCP servers in Codex's config.toml, whose values hold no `${…}`."""

import glob
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_text
from teatro_lib.mcp.config import checked_entry
from teatro_lib.other_agents.mcp_json import NO_EQUIVALENT, Converted
from teatro_lib.other_agents.reading import Skipped


class _Variable(Struct):
    name: str


class _OAuth(Struct):
    client_id: str = ""
    callback_port: int = 0


class _Server(Struct):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    env_vars: list[str | _Variable] = []
    cwd: str = ""
    url: str = ""
    bearer_token_env_var: str = ""
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    oauth: _OAuth = msgspec.field(default_factory=_OAuth)
    scopes: list[str] = []
    enabled: bool = True
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    tool_timeout_sec: float = 600


def servers_in(path: str) -> dict[str, Any]:
    text = read_text(path) or ""
    if "mcp_servers" not in text:  # The parser takes milliseconds to load.
        return {}
    import tomllib

    try:
        servers = tomllib.loads(text.removeprefix("\ufeff")).get("mcp_servers", {})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"It is not valid TOML: {error}.") from None
    if not isinstance(servers, dict):
        raise UsageError("mcp_servers must be a table, with a table for each server.")
    return servers


def convert(written: Any, environment: Mapping[str, str]) -> Converted:
    """Raises `UsageError` if the server cannot be used."""
    try:
        server = msgspec.convert(written, _Server)
    except msgspec.ValidationError as error:
        raise UsageError(f"{str(error).replace('$.', '')}.") from None
    passed = (each if isinstance(each, str) else each.name for each in server.env_vars)
    headers = server.http_headers | {
        header: value
        for header, name in server.env_http_headers.items()
        if (value := environment.get(name, "").strip())
    }
    if name := server.bearer_token_env_var:
        if server.enabled and not environment.get(name):
            raise UsageError(f"It needs the variable {name}, which is not set.")
        headers["Authorization"] = f"Bearer {environment.get(name, '')}"
    oauth = {"clientId": server.oauth.client_id, "callbackPort": server.oauth.callback_port, "scopes": server.scopes}
    keys = {
        "type": "http" if server.url else "stdio",
        "command": server.command,
        "args": server.args,
        "env": {name: environment[name] for name in passed if name in environment} | server.env,
        "cwd": server.cwd,
        "url": server.url,
        "headers": headers,
        "oauth": oauth,
        "disabled": not server.enabled,
        "timeoutSeconds": min(server.tool_timeout_sec, 86_400),
        "enabledTools": ["*"] if server.enabled_tools is None else list(map(glob.escape, server.enabled_tools)),
        "disabledTools": list(map(glob.escape, server.disabled_tools)),
    }
    unknown = (key for key in written if key not in _Server.__struct_fields__)
    return Converted(checked_entry(keys), tuple(Skipped(key, NO_EQUIVALENT) for key in unknown))
