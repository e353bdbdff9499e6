"""Reads MCP servers as `.mcp.json` lists them. Claude Code's and Cursor's settings and plugins use that form too."""

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_text
from teatro_lib.mcp.config import SECTIONS, Entry, OAuth, checked_entry
from teatro_lib.other_agents.reading import Skipped

REFERENCE = r"\$\{(env:|input:)?([\w.-]+|/)(?::-([^}]*))?\}"
NO_EQUIVALENT = "Teatro has no such setting, and uses the server without it."
_EXPANDED = ("command", "args", "env", "cwd", "url", "headers", "oauth", "auth", "envFile")
_CURSOR_OAUTH = {"CLIENT_ID": "clientId", "CLIENT_SECRET": "clientSecret"}


class Converted(Struct, frozen=True):
    """Holds an entry in Teatro's form, with its variables filled in, and the parts of it that have no effect."""

    entry: Entry
    ignored: tuple[Skipped, ...] = ()


def servers_in(document: Mapping[str, Any]) -> dict[str, Any]:
    """The servers are under `mcpServers`, or else they are the file's own keys."""
    sections = [document[key] for key in SECTIONS if key in document]
    if not sections:
        return {name: value for name, value in document.items() if isinstance(value, dict)}
    if not all(isinstance(section, dict) for section in sections):
        raise UsageError("mcpServers must be an object, with a key for each server.")
    return {name: value for section in sections for name, value in section.items()}


def folder_variables(project: str, user_home: str) -> dict[str, str]:
    return {
        "CLAUDE_PROJECT_DIR": project,
        "workspaceFolder": project,
        "workspaceFolderBasename": os.path.basename(project),
        "userHome": user_home,
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def convert(written: object, variables: Mapping[str, str], *, reads_files: bool = True) -> Converted:
    """Raises `UsageError` if the server cannot be used. Teatro's own keys work too, since other agents ignore them."""
    if not isinstance(written, dict):
        raise UsageError("It must be an object, with a command or a url.")
    unset: list[str] = []
    keys = {
        key: _expanded(value, variables, unset) if key in _EXPANDED else value
        for key, value in written.items()
        if value is not None
    }
    if isinstance(milliseconds := keys.pop("timeout", None), int | float) and milliseconds >= 1000:
        keys.setdefault("timeoutSeconds", min(milliseconds / 1000, 86_400))
    if isinstance(headers := keys.get("headers"), dict):  # `${KEY:-}` stands for a header that is optional.
        keys["headers"] = {name: value for name, value in headers.items() if value != ""}
    if isinstance(env_file := keys.pop("envFile", None), str) and reads_files and isinstance(keys.get("env", {}), dict):
        keys["env"] = _variables_in(os.path.join(variables["workspaceFolder"], env_file)) | keys.get("env", {})
    oauth = _oauth(keys.pop("oauth", None), keys.pop("auth", None))
    unknown = [key for key in keys if key not in Entry.__struct_encode_fields__]
    unknown += [f"oauth.{key}" for key in oauth if key not in OAuth.__struct_encode_fields__]
    keys["oauth"] = {key: value for key, value in oauth.items() if key in OAuth.__struct_encode_fields__}
    entry = checked_entry({key: value for key, value in keys.items() if key not in unknown})
    if needed := [text for text in unset if text in entry.command or text in entry.url]:
        raise UsageError(f"It needs the variable {needed[0][2:-1]}, which is not set.")
    ignored = [Skipped(key, NO_EQUIVALENT) for key in unknown]
    ignored += [Skipped(text, "It is not set, so the server gets that text as it is.") for text in dict.fromkeys(unset)]
    return Converted(entry, tuple(ignored))


def _oauth(claude: object, cursor: object) -> dict[str, Any]:
    keys = {_CURSOR_OAUTH.get(key) or key: value for key, value in cursor.items()} if isinstance(cursor, dict) else {}
    keys |= claude if isinstance(claude, dict) else {}
    return keys | {"scopes": keys["scopes"].split()} if isinstance(keys.get("scopes"), str) else keys


def _expanded(value: Any, variables: Mapping[str, str], unset: list[str]) -> Any:
    """Fills in the variables of each text in `value`, and adds those that have no value to `unset`."""

    def fill(reference: re.Match[str]) -> str:
        kind, name, default = reference.groups()
        if kind == "input:" or name.startswith("user_config."):
            raise UsageError(f"Teatro does not ask for {reference[0]}. Set the server up with `teatro mcp add`.")
        if name in variables:
            return variables[name]
        if default is None and not kind:
            unset.append(reference[0])
            return reference[0]
        return default or ""

    if isinstance(value, dict):
        return {key: _expanded(each, variables, unset) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each, variables, unset) for each in value]
    return re.sub(REFERENCE, fill, value) if isinstance(value, str) else value


def _variables_in(path: str) -> dict[str, str]:
    import io

    from dotenv import dotenv_values

    if (text := read_text(path)) is None:
        raise UsageError(f"Its envFile, {path}, does not exist.")
    values = dotenv_values(stream=io.StringIO(text.removeprefix("\ufeff")), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
