"""Finds the scripts that `teatro trust` would accept along with a project's settings."""

from contextlib import suppress

from teatro.config.mcp_servers import prepare_servers
from teatro.config.options import hooks_of
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.layers import Loaded, load_settings
from teatro_lib.settings.trust import trusted_hash


def scripts_to_trust(loaded: Loaded) -> tuple[dict[str, str], list[str]]:
    """Returns the scripts of all hooks and MCP servers with their digests, and those that changed since trusted."""
    as_if_trusted = load_settings(loaded.home, loaded.folder, loaded.environment, trust=True)
    scripts = dict(pair for hook in hooks_of(as_if_trusted) for pair in hook.scripts)
    with suppress(UsageError):  # A broken mcp.json starts no server.
        servers = prepare_servers(as_if_trusted, disabled_too=True)[0]
        scripts.update(pair for server in servers for pair in server.scripts)
    earlier = {name: trusted_hash(loaded.home, f"{loaded.project}/{name}") for name in scripts}
    return scripts, [name for name, digest in scripts.items() if earlier[name] not in (None, digest)]
