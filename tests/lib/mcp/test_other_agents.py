"""The MCP servers of other agents' files."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from teatro.config.mcp_servers import prepare_servers
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.mcp.config import Entry
from teatro_lib.other_agents import claude_state, servers
from teatro_lib.other_agents.trust import trust_files
from teatro_lib.settings.layers import load_settings


class Machine:
    def __init__(self, root):
        self.root, self.project, self.home = root, root / "project", Home(str(root / ".teatro"))
        self.environment = {"HOME": str(root)}
        (self.project / ".git").mkdir(parents=True)

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())

    def load(self, trust=False):
        return load_settings(self.home, str(self.project), self.environment, trust=trust)

    def entries(self, trust=False, mcp_config=None):
        started, problems = prepare_servers(self.load(trust), mcp_config=mcp_config)
        assert not problems
        return {server.name: server.entry for server in started}

    def skipped(self, trust=False):
        return {each.entry: each.reason for report in servers.readings(self.load(trust)) for each in report.skipped}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def listing(source, *names):
    return {"mcpServers": {name: {"command": source, "args": [name]} for name in names}}


def test_each_name_comes_from_the_highest_file_that_may_start_it(machine):
    machine.write(".teatro/mcp.json", listing("teatro", "a"))
    local = {str(machine.project): listing("local", *"ab"), "/elsewhere": listing("elsewhere", "z")}
    machine.write(".claude.json", listing("user", *"abcd") | {"projects": local})
    machine.write("project/.mcp.json", listing("project", *"abcp"))
    machine.write(".codex/config.toml", "".join(f'[mcp_servers.{x}]\ncommand="codex"\nargs=["{x}"]\n' for x in "de"))
    machine.write(".cursor/mcp.json", listing("cursor", *"ef"))
    before = {"a": "teatro", "b": "local", "c": "user", "d": "user", "e": "codex", "f": "cursor"}
    assert {name: entry.command for name, entry in machine.entries().items()} == before
    assert [each.waiting for each in servers.readings(machine.load()) if each.path.endswith("/.mcp.json")] == [1]

    trust_files(machine.home, servers.needing_trust(machine.load()))
    entries = machine.entries()
    assert {name: entry.command for name, entry in entries.items()} == before | {"c": "project", "p": "project"}
    assert [name for name, entry in entries.items() if entry.sandbox] == ["c", "p"]
    assert [name for name, entry in entries.items() if entry.cwd == str(machine.project)] == ["b", "c", "p"]
    assert machine.entries(mcp_config=[listing("first", "a"), json.dumps(listing("flag", "a"))])["a"].command == "flag"

    machine.write("project/.mcp.json", listing("changed", "p"))
    assert "p" not in machine.entries()


def test_one_server_under_two_names_starts_once_but_two_accounts_do_not_merge(machine):
    machine.environment["KEY"] = "one"
    machine.write(".teatro/mcp.json", {"mcpServers": {"docs": {"command": "x", "env": {"KEY": "${KEY}"}}}})
    same, other = ({"type": "stdio", "command": "x", "env": {"KEY": key}} for key in ("one", "two"))
    machine.write(".claude.json", {"mcpServers": {"manuals": same, "work": other}})
    assert list(machine.entries()) == ["docs", "work"]
    assert "the same server as docs" in machine.skipped()["manuals"]


def test_what_is_switched_off_stays_off(machine):
    state = {"disabledMcpServers": ["a"], "disabledMcpjsonServers": ["p"]}
    machine.write(".claude.json", listing("user", *"abc") | {"projects": {str(machine.project): state}})
    machine.write("project/.mcp.json", listing("project", *"pqr"))
    machine.write("project/.claude/settings.local.json", {"disabledMcpjsonServers": ["q"]})
    machine.write(".teatro/mcp.json", {"mcpServers": {"b": {"disabled": True}}})
    machine.write(".codex/config.toml", '[mcp_servers.e]\ncommand = "x"\nenabled = false')
    assert list(machine.entries(trust=True)) == ["r", "c"]


@pytest.mark.parametrize("shape", ['\ufeff{"mcpServers": %s, "other": 1}\r\n', '{"servers": %s}', "%s"])
def test_variables_and_unknown_keys_in_each_shape(machine, shape):
    machine.environment |= {"SET": "${userHome}", "HOST": "localhost"}
    words = ["${SET}", "${UNSET:-else}", "${UNSET}", "$SET", "${env:UNSET}", "${CLAUDE_PROJECT_DIR}${/}a"]
    remote = {"type": "http", "url": "http://${HOST}/", "headers": {"A": "${UNSET:-}"}, "oauth": {"scopes": "r w"}}
    written = {"a": {"command": "x", "args": words, "alwaysLoad": True, "timeout": 5000, "env": None}, "b": remote}
    written |= {"c": {"type": "ws", "url": "ws://a"}, "d": {"url": "${UNSET}"}, "e": {"command": "${input:key}"}}
    machine.write("project/.mcp.json", shape % json.dumps(written))
    a, b = machine.entries(trust=True).values()
    assert a.args == ("${userHome}", "else", "${UNSET}", "$SET", "", f"{machine.project}/a")
    assert (a.timeout_seconds, b.url, b.headers, b.oauth.scopes) == (5, "http://localhost/", {}, ("r", "w"))
    assert list(machine.skipped(trust=True)) == ["a: alwaysLoad", "a: ${UNSET}", "c", "d", "e"]


def test_codex_and_cursor_keep_their_own_meaning(machine):
    machine.environment |= {"CODEX_HOME": str(machine.root / "codex"), "TOKEN": "t", "REGION": "north"}
    machine.write(
        "codex/config.toml",
        """model = "any"
        [mcp_servers.a]
        command = "x"
        args = ["${TOKEN}"]
        env_vars = ["REGION", {name = "TOKEN"}, "UNSET"]
        enabled_tools = ["read"]
        disabled_tools = ["a*"]
        tool_timeout_sec = 9
        required = true
        [mcp_servers.b]
        url = "http://localhost/sse"
        bearer_token_env_var = "TOKEN"
        env_http_headers = {Region = "REGION", Other = "UNSET"}
        [mcp_servers.c]
        url = "http://localhost/c"
        bearer_token_env_var = "UNSET"
        """,
    )
    machine.write("project/.env", "\ufeffFROM_FILE=1\r\nBOTH=file\r\n")
    local = {"command": "${userHome}/x", "envFile": ".env", "env": {"BOTH": "${env:REGION}"}}
    remote = {"url": "http://localhost/e", "auth": {"CLIENT_ID": "me", "scopes": ["r"]}}
    machine.write(".cursor/mcp.json", {"mcpServers": {"d": local, "e": remote}})
    a, b, d, e = machine.entries().values()
    assert (a.args, a.enabled_tools, a.disabled_tools, a.timeout_seconds) == (("${TOKEN}",), ("read",), ("a[*]",), 9)
    assert a.env == {"HOME": str(machine.root), "REGION": "north", "TOKEN": "t"}
    assert (b.transport, b.headers) == ("http", {"Region": "north", "Authorization": "Bearer t"})
    assert (d.command, d.env["FROM_FILE"], d.env["BOTH"]) == (f"{machine.root}/x", "1", "north")
    assert (e.oauth.client_id, e.oauth.scopes) == ("me", ("r",))
    assert list(machine.skipped()) == ["a: required", "c"]


@pytest.mark.parametrize("name", [".claude.json", ".codex/config.toml", ".cursor/mcp.json", "project/.mcp.json"])
@pytest.mark.parametrize("text", ["{mcp_servers", "[" * 5000 + "mcp_servers", '{"mcpServers": "mcp_servers"}', None])
def test_a_broken_file_stops_nothing(machine, name, text):
    machine.write(".teatro/mcp.json", listing("teatro", "a"))
    machine.write(name, text or "")
    if text is None:
        (machine.root / name).unlink()
        os.mkfifo(machine.root / name)
    assert list(machine.entries(trust=True)) == ["a"]
    assert list(machine.skipped(trust=True)) == ["the file"]


def test_before_trust_nothing_outside_is_read_and_the_project_cannot_pose_as_the_user(machine):
    machine.write("outside.json", listing("outside", "a"))
    (machine.project / ".mcp.json").symlink_to(machine.root / "outside.json")
    assert servers.needing_trust(machine.load()) == []
    assert "leads out of the project" in machine.skipped()["the file"]
    machine.write("project/.claude.json", listing("planted", "b"))
    machine.environment["CLAUDE_CONFIG_DIR"] = str(machine.project)
    assert machine.entries() == {}


def test_a_large_claude_json_is_parsed_only_when_it_has_changed(machine, monkeypatch):
    os.mkdir(machine.home.path)
    parsed, parse = [], claude_state._parsed
    monkeypatch.setattr(claude_state, "_parsed", lambda path: parsed.append(path) or parse(path))
    monkeypatch.setattr(claude_state, "is_settled", lambda *_: True)
    rest = {"projects": {"/old": {"history": ["cut \ud83d", "x" * claude_state.CACHED_FROM]}}, "primaryApiKey": "k3y"}
    for names in ("a", "ab"):
        machine.write(".claude.json", listing("user", *names) | rest)
        assert list(machine.entries()) == list(machine.entries()) == list(names)
    assert len(parsed) == 2
    assert "k3y" not in (machine.root / ".teatro/cache/claude-servers.json").read_text()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("absent.json", "Cannot read"),
        ("{oops", "not valid JSON"),
        ({"command": "x"}, "no server"),
        ({"a": {}}, "either"),
    ],
)
def test_a_wrong_mcp_config_is_refused(machine, config, cause):
    with pytest.raises(UsageError, match=cause):
        machine.entries(mcp_config=config)


KEYS = st.sampled_from([*Entry.__struct_encode_fields__, "auth", "timeout", "envFile", "scopes"])
VALUES = st.recursive(
    st.sampled_from([None, True, 5000, "", "x", "${A}", "http", "http://a", "\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([{"command": "x"}, {"url": "http://a"}]), st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_entry_starts_or_is_explained(machine, base, more):
    machine.write("project/.mcp.json", {"mcpServers": {"a": base | more}})
    started, problems = prepare_servers(machine.load(trust=True), disabled_too=True)
    assert started or problems or "a" in machine.skipped(trust=True)
    assert servers.needing_trust(machine.load())[0].subjects[0].startswith("MCP server a:")


def test_cursors_servers_in_a_project_are_named_as_left_out(machine):
    machine.write("project/.cursor/mcp.json", listing("cursor", "a"))
    assert machine.entries(trust=True) == {}
    assert "List them in .mcp.json" in machine.skipped(trust=True)["the file"]
