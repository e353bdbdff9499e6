import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from teatro_core.messages.tools import SecretUse
from teatro_core.runtime.errors import UsageError
from teatro_lib.secrets.engine import PlaceholderError
from teatro_lib.secrets.vault import Allowance, Vault
from tests.lib.secrets.samples import generate, restored

VALUE = generate("<a20>")
API = "[REDACTED:api]"


@pytest.fixture
def vault(secrets_home):
    vault = Vault(secrets_home)
    vault.add("api", VALUE)
    return vault


def test_a_running_task_follows_the_vault(scope, vault):
    assert scope.redact(VALUE) == API
    vault.add("api", other := generate("<a21>"))
    assert (scope.redact(other), restored(scope, API)) == (API, other)
    vault.remove("api")
    assert scope.redact(other) == other
    with pytest.raises(PlaceholderError):
        restored(scope, API)


def test_writers_at_once_lose_nothing(vault):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: vault.add(f"n{number}", f"{VALUE}{number}"), range(16)))
    assert len(vault.read()) == 17
    assert os.stat(vault.path).st_mode & 0o777 == 0o600


def test_a_file_saved_by_an_editor_is_read_and_keeps_its_comments(vault):
    Path(vault.path).write_bytes(f'\ufeff{{"entries": {{\r\n// mine\r\n"api": {{"value": "{VALUE}"}},\r\n}}}}'.encode())
    vault.add("second", VALUE + "2")
    assert {name: entry.value for name, entry in vault.read().items()} == {"api": VALUE, "second": VALUE + "2"}
    assert "// mine" in Path(vault.path).read_text()


@pytest.mark.parametrize(
    "content",
    [
        '{"entries": {"api": {"value": "%s"}',
        '{"api": "%s"}',
        '{"entries": {"api": "%s"}}',
        '{"entries": {"a b": {"value": "%s"}}}',
        '{"entries": {"api": {"value": "%s", "allow": [{"pattern": "re:("}]}}}',
    ],
)
def test_a_broken_file_stops_redaction_and_is_not_overwritten(start, scope, vault, content):
    Path(vault.path).write_text(content % VALUE)
    for action in (start, lambda: scope.redact("text"), lambda: vault.add("new", VALUE)):
        with pytest.raises(UsageError, match=r"vault\.json") as refusal:
            action()
        assert VALUE not in str(refusal.value)
    assert Path(vault.path).read_text() == content % VALUE


def is_allowed(scope, tool, **arguments):
    (use,) = scope.uses(json.dumps(arguments), tool)
    return use.allowed


def test_an_allowance_covers_its_entry_and_its_tool_alone(scope, vault):
    vault.add("other", VALUE[::-1])
    assert not is_allowed(scope, "bash", command=f"echo {API}")
    vault.allow("api", Allowance("bash"))
    assert scope.uses(json.dumps({"command": f"echo {API} | cat [REDACTED:other]"}), "bash") == (
        SecretUse(label="api", kind="vault", allowed=True),
        SecretUse(label="other", kind="vault"),
    )
    assert not is_allowed(scope, "write_file", path="a", content=API)
    vault.allow("api", Allowance())
    assert is_allowed(scope, "write_file", path="a", content=API)


@pytest.mark.parametrize("pattern", ["deploy --token", "^deploy ", "re:^deploy .*--token"])
def test_a_pattern_covers_one_plain_command(scope, vault, pattern):
    vault.allow("api", Allowance("bash", pattern))
    line = f"deploy --token '{API}'"
    assert is_allowed(scope, "bash", command=line)
    assert is_allowed(scope, "bash", command=f"{line} 2>&1")
    endings = ["; ls", " && ls", " | tee a", "\nls", " > a", " < a", " $(ls)", " `ls`", " <(ls)", " $HOME", " '"]
    others = [f"echo {API}", f"A=1 {line}", f'sh -c "{line}"', f"{line}; {line}", *(line + end for end in endings)]
    assert [other for other in others if is_allowed(scope, "bash", command=other)] == []
    assert not is_allowed(scope, "bash", input=API)


def test_a_prefix_with_a_url_covers_no_second_host(scope, vault):
    vault.allow("api", Allowance("bash", "curl https://api.example.com"))
    line = f"curl https://api.example.com/v1 -H 'Key: {API}'"
    for end in (" -sS -X POST -d @body.json -o out.json", " https://api.example.com/v2"):
        assert is_allowed(scope, "bash", command=line + end)
    endings = [" https://other.test", " -s other.test/a", " --url=other.test", " localhost", " -x proxy", " -sK file"]
    others = [line.replace(".com", f".com{more}") for more in (".other.test", "@other.test", ":81")]
    others += [line + end for end in endings]
    assert [other for other in others if is_allowed(scope, "bash", command=other)] == []


def test_a_value_that_would_split_the_command_is_not_covered(scope, vault):
    vault.add("api", f"{VALUE};ls")
    vault.allow("api", Allowance("bash", "deploy"))
    assert is_allowed(scope, "bash", command=f"deploy '{API}'")
    assert not is_allowed(scope, "bash", command=f"deploy {API}")


def test_a_pattern_for_a_url_or_a_path_keeps_to_its_host_or_folder(scope, vault):
    vault.allow("api", Allowance("web_fetch", "https://api.example.com"))
    vault.allow("api", Allowance("write_file", "config/"))
    hosts = ["api.example.com", "api.example.com.other.test", "api.example.com@other.test"]
    assert [is_allowed(scope, "web_fetch", url=f"https://{host}/?k={API}") for host in hosts] == [True, False, False]
    paths = ["config/a", "config/../a", "a"]
    assert [is_allowed(scope, "write_file", path=path, content=API) for path in paths] == [True, False, False]
