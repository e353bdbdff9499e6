"""Gives a stage's project its MCP servers."""

import json
import sys
from pathlib import Path

from teatro_core.runtime.home import Home
from teatro_lib.settings.edit import grant_trust
from teatro_lib.settings.layers import read_layer

HERE = Path(__file__).parent
ON_LOOPBACK = {"NODE_OPTIONS": f'--require "{HERE / "mcp_loopback.cjs"}"'}


def program(*arguments, **keys):
    return {"command": sys.executable, "args": ["-IS", str(HERE / "mcp_program.py"), *map(str, arguments)], **keys}


def set_servers(stage, trusted=True, **servers):
    """A server is outside the sandbox unless it says otherwise, since tests signal the process ids that it reports."""
    servers = {name: {"sandbox": False, **entry} if "command" in entry else entry for name, entry in servers.items()}
    folder = stage.project / ".teatro"
    folder.mkdir(exist_ok=True)
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    if trusted:
        grant_trust(Home(str(stage.home)), [read_layer(str(folder), "project")])


def calls_made(stage):
    """What the test program has noted, a line for each call."""
    log = stage.project / "calls.log"
    return log.read_text().splitlines() if log.exists() else []
