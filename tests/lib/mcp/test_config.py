import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro.config.mcp_servers import prepare_servers
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.mcp import control_tools
from teatro_lib.mcp.config import slug
from teatro_lib.settings.layers import load_settings


@pytest.fixture
def prepared(tmp_path):
    def prepare(home=None, project=None, trust=True, **environment):
        for folder, content in (("home", home), ("project/.teatro", project)):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            if content is not None:
                text = content if isinstance(content, str) else json.dumps({"mcpServers": content})
                (tmp_path / folder / "mcp.json").write_bytes(text.encode())
        loaded = load_settings(Home(str(tmp_path / "home")), str(tmp_path / "project"), environment, trust=trust)
        servers, problems = prepare_servers(loaded)
        return {server.name: server.entry for server in servers}, problems

    return prepare


def test_the_nearest_trusted_entry_wins(prepared):
    layers = {"a": {"command": "home"}, "b": {"command": "home"}}, {"a": {"command": "own"}, "c": {"command": "own"}}
    assert {name: entry.command for name, entry in prepared(*layers)[0].items()} == {
        "a": "own",
        "b": "home",
        "c": "own",
    }
    assert {name: entry.command for name, entry in prepared(trust=False)[0].items()} == {"a": "home", "b": "home"}
    assert list(prepared(project="{broken", trust=False)[0]) == ["a", "b"]


def test_a_server_from_the_home_starts_in_the_project_only_if_it_says_so(prepared, tmp_path):
    servers, _ = prepared({"a": {"command": "x"}, "b": {"command": "x", "cwd": "."}}, {"c": {"command": "x"}})
    assert [entry.cwd for entry in servers.values()] == [
        str(tmp_path / x) for x in ("home/mcp-work", "project", "project")
    ]


def test_a_file_as_an_editor_saves_it(prepared):
    text = (
        '\ufeff{\r\n// mine\r\n"servers": {"a": {"type": "Streamable-HTTP", "url": " http://${env:AT}/mcp ",},},\r\n}'
    )
    (entry,) = prepared(text, AT="localhost:1")[0].values()
    assert (entry.transport, entry.url) == ("http", "http://localhost:1/mcp")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, "either a command or a url"),
        ({"command": "x", "enabled": False}, "unknown field `enabled`"),
        ({"command": "x", "args": "-y"}, "Expected `array`"),
        ({"command": "x", "type": "sse"}, "needs a url"),
        ({"url": "http://a", "type": "ws"}, "none of stdio"),
        ({"url": "example.com"}, "not an address"),
        ({"url": "http://a", "headers": {"A": "b\nc"}}, "line break"),
        ({"command": "${vault:absent}"}, "no entry absent"),
        ({"command": "${input:key}"}, "does not ask"),
    ],
)
def test_a_wrong_entry_is_left_out_alone(prepared, entry, cause):
    servers, problems = prepared({"wrong": entry, "right": {"command": "x"}})
    assert list(servers) == ["right"] and cause in problems["wrong"]


@pytest.mark.parametrize("text", ['{"a": {"command": "x"}}', '{"servers": []}', '{"servers": {"a b": {}, "a.b": {}}}'])
def test_a_wrong_file_is_refused(prepared, text):
    with pytest.raises(UsageError, match=r"mcp\.json"):
        prepared(text)


@settings(derandomize=True, max_examples=60)
@given(st.text(max_size=60))
def test_a_tools_name_gives_its_server_back(name):
    assert f"{slug(name)}___tool".partition("__")[0] == slug(name) == slug(slug(name))


@settings(derandomize=True, max_examples=60)
@given(
    st.lists(
        st.tuples(st.text(st.characters(codec="utf-8", exclude_characters=control_tools.SEPARATOR)), st.booleans())
    )
)
def test_an_answer_is_unpacked_as_it_was(rows):
    packed = "".join(excerpt.data.decode() for excerpt in control_tools.pack(rows))
    assert control_tools.unpack(packed, list[tuple[str, bool]]) == rows
