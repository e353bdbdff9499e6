"""Gathers the MCP servers of other agents and of plugins, below Teatro's own."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_text
from teatro_core.util.json_document import parse_document
from teatro_core.util.project import folders_down, is_within
from teatro_lib.mcp.config import Configured, Entry, configured_servers, slug
from teatro_lib.other_agents import mcp_json, server_files
from teatro_lib.other_agents.claude_state import ProjectState, State, read_state
from teatro_lib.other_agents.mcp_json import Converted
from teatro_lib.other_agents.plugins import Plugin, installed
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.trust import NeedsTrust, is_trusted, is_users_own
from teatro_lib.settings.layers import Loaded

MAX_SERVERS = 100  # for each file
GIVEN = "--mcp-config"
ADDED = ("CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA")


class _Listing(Struct, frozen=True, kw_only=True):
    """One list of servers. Its programs start in `folder`, or with none where those of the home do.

    `variables` are added to their environment, and the names in `switched_off` were turned off in the other agent.
    """

    path: str
    read: Callable[[], Mapping[str, Any]]
    convert: Callable[[Any], Converted]
    folder: str = ""
    variables: Mapping[str, str] = {}
    prefix: str = ""
    switched_off: frozenset[str] = frozenset()
    is_projects: bool = False
    trusted: bool = True


def all_servers(loaded: Loaded) -> dict[str, Configured]:
    """Returns Teatro's own servers and those of other agents, by slug."""
    return _gather(loaded, configured_servers(loaded.layers))[0]


def given_servers(loaded: Loaded, document: Mapping[str, Any]) -> dict[str, Configured]:
    """Converts the servers that the user names for one run. Raises `UsageError` if one is wrong."""
    servers = {}
    for name, written in mcp_json.servers_in(document).items():
        try:
            entry = mcp_json.convert(written, _variables(loaded)).entry
        except UsageError as error:
            raise UsageError(f"The MCP server {name} of {GIVEN} cannot be used. {error}") from None
        entry = replace(entry, sandbox=bool(entry.sandbox), cwd=entry.cwd or loaded.project)
        servers[slug(name)] = Configured(name, GIVEN, entry, is_foreign=True)
    return servers


def readings(loaded: Loaded) -> list[Reading]:
    own = {}
    with contextlib.suppress(UsageError):
        own = configured_servers(loaded.layers)
    found = _gather(loaded, own)[1]
    cursors = os.path.join(loaded.project, ".cursor", "mcp.json")
    if os.path.lexists(cursors) and cursors != server_files.cursor_file(loaded):
        reason = "Teatro does not read Cursor's servers in a project. List them in .mcp.json."
        found.append(Reading(path=cursors, kind="mcp", skipped=(Skipped("the file", reason),)))
    return found


def needing_trust(loaded: Loaded) -> list[NeedsTrust]:
    """Describes each `.mcp.json` of the project as it is written, so that no variable's value is shown."""
    found = []
    for path in server_files.project_files(loaded):
        with contextlib.suppress(UsageError):
            text = _project_text(loaded, path)
            if servers := _servers_in(text, path):
                subjects = tuple(f"MCP server {name}: {described(entry)}" for name, entry in servers.items())
                found.append(NeedsTrust(path, text, subjects))
    return found


def described(written: object) -> str:
    """Tells what an entry would run or contact, with its other keys."""
    from teatro_lib.settings.config import as_text, without_secrets

    if not isinstance(written, dict):
        return "not valid"
    arguments = written.get("args")
    words = [written.get("command"), *(arguments if isinstance(arguments, list) else ())]
    parts = [shlex.join(map(str, words))] if written.get("command") else []
    rest = {key: value for key, value in written.items() if key not in ("command", "args", "type") and value != {}}
    parts += [f"{key}={as_text(value)}" for key, value in without_secrets(rest).items()]
    return " ".join(parts)


def plugin_servers(plugin: Plugin) -> dict[str, Any]:
    """Returns a plugin's entries as they are written. A later one replaces an earlier one of its name."""
    servers: dict[str, Any] = {}
    for path, document in plugin.documents("mcpServers"):
        servers |= _servers_in(document, path) if isinstance(document, str) else mcp_json.servers_in(document)
    return servers


def _gather(loaded: Loaded, own: dict[str, Configured]) -> tuple[dict[str, Configured], list[Reading]]:
    found = dict(own)
    reports: dict[str, Reading] = {}
    # What waits for trust comes last, so that it hides no server that could start.
    for listing in sorted(_listings(loaded), key=lambda each: not each.trusted):
        added, skipped = _add(loaded, listing, found)
        if added or skipped:
            report = reports.get(listing.path) or Reading(path=listing.path, kind="mcp")
            honoured, waiting = (report.honoured + added, 0) if listing.trusted else (0, added)
            reports[listing.path] = replace(
                report, honoured=honoured, waiting=waiting, skipped=(*report.skipped, *skipped)
            )
    return found, list(reports.values())


def _add(loaded: Loaded, listing: _Listing, found: dict[str, Configured]) -> tuple[int, list[Skipped]]:
    """Adds a listing's servers to `found`. Returns how many, and what was not honoured."""
    try:
        written = listing.read()
    except UsageError as error:
        return 0, [Skipped("the file", str(error))]
    if len(written) > MAX_SERVERS:
        return 0, [Skipped("the file", f"It lists more than {MAX_SERVERS} servers, which is the limit.")]
    added, skipped = 0, []
    for short_name, value in written.items():
        name = listing.prefix + short_name
        try:
            if name in listing.switched_off:
                raise UsageError("It is switched off in Claude Code.")
            converted = listing.convert(value)
            entry = _placed(converted.entry, listing)
            server = Configured(name, listing.path, entry, trusted=listing.trusted, is_foreign=True)
            _require_new(loaded, server, found)
        except UsageError as error:
            skipped.append(Skipped(name, str(error)))
            continue
        found[slug(name)] = server
        skipped += [Skipped(f"{name}: {each.entry}", each.reason) for each in converted.ignored]
        added += 1
    return added, skipped


def _placed(entry: Entry, listing: _Listing) -> Entry:
    sandbox = listing.is_projects if entry.sandbox is None else entry.sandbox
    cwd = entry.cwd if entry.cwd.startswith("~") else os.path.join(listing.folder, entry.cwd)
    return replace(entry, sandbox=sandbox, cwd=cwd, env={**listing.variables, **entry.env} if entry.command else {})


def _require_new(loaded: Loaded, new: Configured, found: Mapping[str, Configured]) -> None:
    """Raises `UsageError` if a server of higher rank has its name, or is the same server under another."""
    identity = _identity(loaded, new.entry)
    for key, other in found.items():
        if new.trusted and not other.trusted:
            continue
        if key == slug(new.name):
            raise UsageError(f"{other.source} has a server of that name, which ranks higher.")
        if other.source != new.source and not other.problem and _identity(loaded, other.entry) == identity:
            raise UsageError(f"It is the same server as {other.name} in {other.source}.")


def _identity(loaded: Loaded, entry: Entry) -> str:
    """Two entries that differ in a variable or a header may be for two accounts, so they are two servers."""
    variables = {name: value for name, value in entry.env.items() if name not in ADDED or name in str(entry.args)}
    folder = os.path.normpath(os.path.join(loaded.project, entry.cwd)) if entry.command else ""
    parts = entry.command, entry.args, sorted(variables.items()), folder, entry.url, sorted(entry.headers.items())
    return re.sub(mcp_json.REFERENCE, lambda found: loaded.environment.get(found[2], found[0]), str(parts))


def _variables(loaded: Loaded) -> dict[str, str]:
    return {**loaded.environment, **mcp_json.folder_variables(loaded.project, loaded.environment.get("HOME", ""))}


def _listings(loaded: Loaded) -> Iterator[_Listing]:
    """Yields the highest rank first. Claude Code's own order is kept among its lists."""
    variables = _variables(loaded)
    convert = partial(mcp_json.convert, variables=variables)
    given = {"CLAUDE_PROJECT_DIR": loaded.project}
    state, claude_file = State(), server_files.claude_file(loaded)
    try:
        state = _users(loaded, claude_file, partial(read_state, home=loaded.home)) if claude_file else state
    except UsageError as error:
        yield _failed(claude_file, error)
    places = {place: state.projects.get(place, ProjectState()) for place in folders_down(loaded.project, loaded.folder)}
    off = frozenset(name for each in places.values() for name in each.disabled_mcp_servers)
    claudes = _Listing(
        path=claude_file, read=lambda: state.mcp_servers, convert=convert, variables=given, switched_off=off
    )
    for place, each in reversed(places.items()):
        yield replace(claudes, read=each.mcp_servers.copy, folder=place)
    for path in server_files.project_files(loaded):
        rejected = {name for each in places.values() for name in each.disabled_mcpjson_servers}
        listing = replace(claudes, path=path, switched_off=off | rejected | _rejected_in_settings(loaded))
        yield _project_listing(loaded, listing, variables)
    yield claudes
    if path := server_files.codex_file(loaded):
        from teatro_lib.other_agents import codex_servers

        read = partial(_users, loaded, path, codex_servers.servers_in)
        yield _Listing(path=path, read=read, convert=partial(codex_servers.convert, environment=loaded.environment))
    if path := server_files.cursor_file(loaded):
        read = partial(_users, loaded, path, lambda file: _servers_in(read_text(file) or "", file))
        yield _Listing(path=path, read=read, convert=convert)
    for plugin in installed(loaded.home):
        yield _Listing(
            path=plugin.root,
            read=partial(plugin_servers, plugin),
            convert=partial(mcp_json.convert, variables=variables | plugin.variables),
            variables=given | plugin.variables,
            prefix=f"plugin:{plugin.name}:",
        )


def _project_listing(loaded: Loaded, listing: _Listing, variables: Mapping[str, str]) -> _Listing:
    try:
        text = _project_text(loaded, listing.path)
    except UsageError as error:
        return _failed(listing.path, error)
    trusted = is_trusted(loaded, listing.path, text)
    return replace(
        listing,
        read=partial(_servers_in, text, listing.path),
        convert=partial(mcp_json.convert, variables=variables, reads_files=trusted),
        folder=os.path.dirname(listing.path),
        is_projects=True,
        trusted=trusted,
    )


def _project_text(loaded: Loaded, path: str) -> str:
    if not (loaded.trusts_all or is_within(os.path.realpath(path), loaded.project)):
        raise UsageError("It is a link that leads out of the project. Give it with --mcp-config, or add --trust.")
    return read_text(path) or ""


def _users(loaded: Loaded, path: str, read: Callable[[str], Any]) -> Any:
    if not (loaded.trusts_all or is_users_own(loaded, path)):
        raise UsageError("It is inside this project, where a command could change it. It needs --trust here.")
    return read(path)


def _failed(path: str, error: UsageError) -> _Listing:
    def read() -> Mapping[str, Any]:
        raise error

    return _Listing(path=path, read=read, convert=Converted)


def _servers_in(text: str, path: str) -> dict[str, Any]:
    return mcp_json.servers_in(parse_document(text, path))


def _rejected_in_settings(loaded: Loaded) -> set[str]:
    paths = (os.path.join(loaded.project, ".claude", name) for name in ("settings.json", "settings.local.json"))
    inside = (path for path in paths if is_within(os.path.realpath(path), loaded.project))
    names: set[str] = set()
    for path in filter(None, (server_files.claude_settings_file(loaded), *inside)):
        with contextlib.suppress(UsageError):  # The reader of permissions reports such a file.
            listed = parse_document(read_text(path) or "{}", path).get("disabledMcpjsonServers")
            names.update(map(str, listed) if isinstance(listed, list) else ())
    return names
