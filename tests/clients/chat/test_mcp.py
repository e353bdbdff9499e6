import json
import shlex
import sys

from tests.clients.chat.steps import choose, said
from tests.support.mcp_guarded import guarded_server
from tests.support.mcp_setup import program, set_servers


def test_a_servers_prompt_is_a_command(chat, stage, model):
    set_servers(stage, box=program())
    terminal = chat()
    terminal.send("/mcp")
    terminal.await_text("ready")
    terminal.send("/box:plant bed=north tall red roses")
    terminal.await_text("Done.")
    assert said(model.requests[0]).endswith('Plant {"bed": "north", "what": "tall red roses"}')


def test_signing_in_opens_the_browser(chat, stage):
    browser = shlex.join([sys.executable, "-c", "import sys, urllib.request as r; r.urlopen(sys.argv[1])"])
    with guarded_server(stage) as server:
        terminal = chat(f"BROWSER={shlex.quote(browser + ' %s')} teatro")
        terminal.send("/mcp auth safe")
        terminal.await_text("Signed in to safe.")
        assert server.grants == ["authorization_code"]


def test_config_adds_changes_and_removes_a_server(chat, stage):
    def saved():
        return json.loads((stage.project / ".teatro" / "mcp.json").read_text())["mcpServers"]

    terminal = chat()
    terminal.send("/config")
    choose(terminal, "Configuration", "Saves to")
    choose(terminal, "this project", "MCP")
    choose(terminal, "Try them all", "Add")
    choose(terminal, "Its name", "notes")
    choose(terminal, "Its command", "server --fast")
    choose(terminal, "Added notes", "notes")
    choose(terminal, "timeoutSeconds", "readOnly")
    choose(terminal, "Leave it empty", "find 'get_*'")
    choose(terminal, "Turn off", "Turn off")
    terminal.await_text("Turn on")
    changes = {"readOnlyTools": ["find", "get_*"], "disabled": True}
    assert saved() == {"notes": {"command": "server", "args": ["--fast"], **changes}}
    terminal.send("Remove")
    choose(terminal, "Remove notes?", "Yes")
    terminal.await_text("Try them all")
    assert saved() == {}
