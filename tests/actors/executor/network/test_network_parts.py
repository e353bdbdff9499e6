"""The stub resolver, and the reading of the user's registries."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_actors.executor.network.names import Names
from teatro_actors.executor.network.registries import registries


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!xHH", kind, 1)


def address_in(reply):
    return ".".join(map(str, reply[-4:])) if reply[7] else None


def test_each_name_gets_an_address_that_stands_for_it():
    names = Names()
    first, same, other = (address_in(names.answer(query(name))) for name in ("a.example", "A.Example", "b.example"))
    assert first == same != other
    assert [names.host_at(each) for each in (first, other, "192.0.2.1")] == ["a.example", "b.example", "192.0.2.1"]
    assert address_in(names.answer(query("app.localhost"))) == "127.0.0.1"
    for name, kind, code in (("a.example", 28, 0), ("a.invalid", 1, 3), ("a b.example", 1, 3), ("a\x1b[2J", 1, 3)):
        reply = names.answer(query(name, kind))
        assert (address_in(reply), reply[3] & 15) == (None, code)


@given(st.binary(max_size=80) | st.binary(max_size=80).map(lambda rest: query("a")[:12] + rest))
def test_any_datagram_gets_a_reply_with_its_id_or_none(datagram):
    assert Names().answer(datagram)[:2] in (b"", datagram[:2])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".config/pip/pip.conf", "[global]\nproxy = http://no.test\nextra-index-url =\n  https://pypi.org\n  {}\n"),
        (".pip/pip.conf", "[global]\n# index-url = https://no.test\nINDEX_URL: {}\n"),
        (".config/uv/uv.toml", '[[index]]\nurl = "{}" # https://no.test\n'),
        (".config/uv/uv.toml", 'extra-index-url = [\n  "{}",\n]\n'),
        (".npmrc", "@shop:registry={}\n; registry=https://no.test\nhttps-proxy=http://no.test\n"),
        (".yarnrc.yml", 'npmRegistryServer: "{}"\n'),
        (".cargo/config.toml", '[source.mirror]\nregistry = "sparse+{}"\n[http]\nproxy = "http://no.test"\n'),
        (".config/go/env", "GOPROXY={},direct\n"),
        (".m2/settings.xml", '<s xmlns="http://no.test"><!--\n<url>http://no.test</url>--><url>{}</url></s>'),
    ],
)
def test_the_users_settings_name_registries(tmp_path, name, content, newline):
    variables = {"HOME": str(tmp_path)}
    before = registries(variables, ["/project"])
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    text = "\ufeff" + content.replace("{}", "https://ada:secret@Mirror.test:8443/simple/")
    (tmp_path / name).write_text(text, newline=newline)
    assert registries(variables, ["/project"]) - before == {("mirror.test", 8443)}
    assert registries(variables, [str(tmp_path)]) == before  # A command could have written it.


def test_the_users_variables_name_registries():
    variables = {"HOME": "/nowhere", "npm_config_registry": "http://a.test", "GOPROXY": "https://b.test|https://c.test"}
    found = registries(variables | {"UV_INDEX": "own=http://[::1]:81/x", "API_URL": "https://no.test"}, ["/project"])
    added = {("a.test", 80), ("b.test", 443), ("c.test", 443), ("::1", 81)}
    assert found - registries({"HOME": "/nowhere"}, ["/project"]) == added
