import json
import os
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from teatro.cli.commands.vault import app
from teatro_core.messages.tasks import Grant
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.runtime.home import Home
from teatro_lib.secrets.engine import RedactionEngine
from teatro_lib.secrets.vault import Vault
from tests.lib.secrets.samples import generate, masked, token
from tests.support.terminal import on_a_pty

VALUE = generate("<a10>@<a4>!")


@pytest.fixture
def vault(tmp_path, monkeypatch):
    """Runs `teatro vault` in an empty project, and returns what it printed."""
    (tmp_path / "project" / ".teatro").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("TEATRO_HOME", str(tmp_path / "home"))

    def run(*arguments, stdin=None):
        result = CliRunner().invoke(app, arguments, stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_an_entry_is_added_listed_redacted_and_removed(vault):
    assert vault("list", "--json") == "[]\n"
    assert "[REDACTED:db]" in vault("add", "db", "--value", VALUE)
    assert json.loads(vault("list", "--json")) == [{"name": "db", "length": 16, "allow": []}]
    assert vault("list").split("\n")[1].split() == ["db", "16"]
    assert vault("test", stdin=f"my password is {VALUE}\n") == "my password is [REDACTED:db]\n"
    vault("remove", "db")
    assert vault("test", stdin=f"my password is {VALUE}\n") == f"my password is {VALUE}\n"


@pytest.mark.parametrize("layout", ["{}", "{}\n", "\ufeff{}\r\n\r\n"])
def test_a_piped_value_is_taken_without_its_line_ending(vault, layout):
    vault("add", "db", stdin=layout.format(VALUE).encode())
    assert Vault(Home()).read()["db"].value == VALUE


def test_the_prompt_does_not_echo_the_value(vault):
    program = "from teatro.cli.commands.vault import app; app(['add', 'db'])"
    child, terminal = on_a_pty(sys.executable, "-c", program)
    screen = b""
    while b"(hidden):" not in screen:
        screen += os.read(terminal, 1024)
    os.write(terminal, VALUE.encode() + b"\n")
    while b"Added" not in screen:
        screen += os.read(terminal, 1024)
    child.wait()
    os.close(terminal)
    assert VALUE.encode() not in screen
    assert Vault(Home()).read()["db"].value == VALUE


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("db", b"short", "fewer than 8"),
        ("db", b"", "fewer than 8"),
        ("db", b"x" * 100_000, "larger than"),
        ("db", b"\xff" * 10, "UTF-8"),
        ("a]b", b"long enough", "A name"),
        ("secret-1", b"long enough", "A name"),
    ],
    ids=range(6),
)
def test_a_bad_entry_is_refused(vault, name, value, cause):
    with pytest.raises(UsageError, match=cause):
        vault("add", name, stdin=value)
    assert vault("list", "--json") == "[]\n"


def test_allowances_outlast_a_new_value_until_they_are_revoked(vault):
    vault("add", "db", "--value", VALUE)
    for arguments in (["bash", "psql "], ["bash", "psql "], ["web_fetch"]):
        vault("allow", "db", *arguments)
    assert vault("add", "db", "--value", VALUE[::-1]).startswith("Replaced")
    assert "bash matching 'psql '; web_fetch" in vault("list")
    vault("allow", "db", "bash", "--revoke")
    assert json.loads(vault("list", "--json"))[0]["allow"] == [{"tool": "web_fetch"}]
    with pytest.raises(UsageError, match="RE2"):
        vault("allow", "db", "bash", "re:(")


@pytest.mark.parametrize("command", ["remove", "allow"])
def test_an_unknown_name_is_not_found(vault, command):
    with pytest.raises(NotFoundError, match="vault list"):
        vault(command, "missing")


def test_trying_text_uses_every_layer_and_stores_nothing(vault, tmp_path, monkeypatch):
    key, variable, dotenv = (generate("<s20>", seed) for seed in range(3))
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("DB_PASSWORD", variable)
    (tmp_path / "project/.env").write_text(f"A_SECRET={dotenv}\n")
    (tmp_path / "project/.teatro/config.json").write_text('{"safety": {"redactPatterns": ["ACME-[0-9]+"]}}')
    assert masked(vault("test", stdin=f"{token()} {key} {variable} {dotenv} ACME-12 plain")) == "# # # # # plain"
    assert not (tmp_path / "home/secrets.db").exists()


@pytest.mark.parametrize("given", ["secret-1", "[REDACTED:secret-1]", token()])
def test_a_false_find_is_forgotten_at_once_and_its_placeholder_still_restores(vault, given):
    with closing(RedactionEngine(Home())) as engine:
        scope = engine.scope(Grant(environment={}, credentials={}), "/project", "/project")
        shown = json.dumps(scope.redact(token()))
        vault("forget", given)
        text = f"{token()} {token(1)}"
        assert masked(scope.redact(text)) == masked(vault("test", stdin=text)) == f"{token()} #"
        assert (scope.uses(shown), scope.restore(shown)) == ((), json.dumps(token()))
        vault("forget", given, "--undo")
        assert masked(scope.redact(text)) == "# #"


def test_a_forgotten_label_unmasks_nothing_once_it_stands_for_another_value(vault, tmp_path):
    with closing(RedactionEngine(Home())) as engine:
        vault("forget", engine.scope(Grant(environment={}, credentials={}), "/project", "/project").redact(token()))
    for name in ("secrets.db", "secrets.count"):
        (tmp_path / "home" / name).unlink()
    for _ in range(2):  # the first gives the label anew, and the second finds it on the disk
        with closing(RedactionEngine(Home())) as engine:
            assert (
                engine.scope(Grant(environment={}, credentials={}), "/project", "/project").redact(token(1))
                == "[REDACTED:secret-1]"
            )


def test_a_provider_key_a_vault_entry_or_an_unknown_label_is_not_forgotten(vault):
    with pytest.raises(NotFoundError):
        vault("forget", "secret-1")
    vault("add", "db", "--value", VALUE)
    with pytest.raises(UsageError, match="vault remove"):
        vault("forget", "db")
    with closing(RedactionEngine(Home())) as engine:
        scope = engine.scope(Grant(environment={}, credentials={}, provider_keys=(token(),)), "/project", "/project")
        assert "unless it is a provider's key" in vault("forget", scope.redact(token()))
        assert masked(scope.redact(token())) == "#"
