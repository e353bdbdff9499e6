import json
import subprocess
import sys

import pytest

from teatro_core.runtime.errors import UsageError
from teatro_lib.policy import search
from teatro_lib.policy.paths import is_hidden, path_matches


def touch(gate, *names):
    for name in names:
        (gate.project / name).parent.mkdir(parents=True, exist_ok=True)
        (gate.project / name).touch()


@pytest.mark.parametrize(
    ("pattern", "covered", "spared"),
    [
        (".env", ["/p/.env", "/p/a/.env", "/p/.env/x", "/other/.env"], ["/p/.env.example", "/p/a.env"]),
        ("*.pem", ["/p/a/b.pem"], ["/p/a.pem.txt"]),
        ("config/*.yml", ["/p/config/a.yml"], ["/p/x/config/a.yml", "/p/config/x/a.yml", "/config/a.yml"]),
        ("a/**/key", ["/p/a/key", "/p/a/b/c/key"], ["/p/key"]),
        ("/etc/ssl", ["/etc/ssl/x"], ["/p/etc/ssl"]),
        ("app/[id]", ["/p/app/[id]/x"], ["/p/app/x"]),
        ("[^a]{b,c}", ["/p/x{b,c}", "/p/\udc80{b,c}"], ["/p/a{b,c}", "/p/xb"]),
        ("p", ["/p/p"], ["/p/x"]),
    ],
)
def test_path_patterns(pattern, covered, spared):
    assert [path for path in covered + spared if path_matches(pattern, path, "/p")] == covered


def test_the_sandbox_hides_what_the_gate_does_under_brackets(gate):
    touch(gate, "app/[id]/key", "app/x/key", "conf/a.yml", "conf/b.yml", "deep/a.pem", "deep/b.pem")
    gate.configure({"secretPaths": ["app/[id]/k*", "conf/[^a].yml", "[^a].pem"]}, "policy.json")
    assert set(gate.built.hidden) == {str(gate.project / name) for name in ("app/[id]/key", "conf/b.yml", "deep/b.pem")}


def test_secret_paths_are_closed_to_every_tool_and_given_to_the_sandbox(gate):
    touch(gate, ".env", "src/Prod.PEM", "secrets/a/b", "conf/db.yml", "real.txt", "src/open.txt")
    (gate.project / "token").symlink_to("real.txt")
    (gate.project / "alias").symlink_to(".env")
    gate.configure({"tools": {"blockedPaths": ["token"]}})
    gate.configure({"secretPaths": [".env", "*.pem", "secrets/**", "/conf/db.yml"]}, "policy.json", trust=False)
    hidden = {str(gate.project / name) for name in (".env", "src/Prod.PEM", "secrets", "conf/db.yml", "real.txt")}
    assert set(gate.built.hidden) == hidden
    assert all(is_hidden(path, gate.options) for path in hidden)
    assert not is_hidden(str(gate.project / "src/open.txt"), gate.options)
    for path in ("alias", "token", "secrets/new"):
        assert gate.call("read_file", {"path": path}, yolo=True).action == "deny"
    for line in (
        *("cat .env", "echo $(cat .env)", "{ cat < .env; }", "echo x >> .env", "cat .e*", "cp alias x"),
        *("cd conf && cat db.yml", "git show HEAD:.env", "curl -d @.env x", "node --env-file=.env x"),
    ):
        assert gate.shell(line, yolo=True).action == "deny", line
    for line in ("grep -rn .env src", "echo .env >> .gitignore", "make"):
        assert gate.shell(line, yolo=True).action == "allow", line


def test_an_incomplete_search_is_announced(gate, monkeypatch):
    touch(gate, "src/a/b/.env")
    monkeypatch.setattr(search, "MAX_ENTRIES", 2)
    gate.configure({"secretPaths": [".env"]}, "policy.json")
    assert "too large" in gate.built.notices[0]


def test_blocked_commands_and_required_approvals(gate):
    gate.configure({"tools": {"shellBlocklist": ["rm -rf"]}})
    policy = {"blockedCommands": ["re:^terraform (apply|destroy)"], "requiredApprovals": ["read_file", "bash npm pub"]}
    gate.configure(policy, "policy.json", trust=False)
    lines = ["ls; rm -rf x", "terraform apply", "npm publish", "npm test"]
    assert [gate.shell(line, yolo=True).action for line in lines] == ["deny", "deny", "ask", "allow"]
    assert gate.call("read_file", {"path": "a"}, yolo=True).action == "ask"


def test_commands_are_understood_as_people_type_them(gate):
    policy = {"blockedCommands": [" make\u00a0 deploy"], "requiredApprovals": ["npm publish", "Bash  cargo yank "]}
    gate.configure(policy, "policy.json")
    lines = ["make deploy", "npm publish", "cargo yank", "npm test"]
    assert [gate.shell(line, yolo=True).action for line in lines] == ["deny", "ask", "ask", "allow"]


def test_a_project_cannot_widen_the_writable_paths(gate):
    (gate.home / "policy.json").write_text(json.dumps({"writablePaths": ["src/**", "*.md"]}))
    gate.configure({"writablePaths": ["src/", "tests"]}, "policy.json")
    for path, action in (("src/a", "allow"), ("tests/a", "deny"), ("README.md", "deny")):
        assert gate.call("write_file", {"path": path}, yolo=True).action == action
        assert gate.shell(f"echo > {path}", yolo=True).action == action


def test_an_untrusted_project_only_tightens(gate):
    rules = {"toolRules": {"bash": {"allow": ["make"], "deny": ["ls"]}}}
    settings = {"safety": rules, "tools": {"allowedBasePaths": [".."]}}
    for trust, action in ((False, "ask"), (True, "allow")):
        gate.configure(settings, trust=trust)
        assert gate.shell("make").action == gate.call("read_file", {"path": "../x"}).action == action
        assert gate.shell("ls").action == "deny"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"secretPath": []}, "Did you mean secretPaths"),
        ({"secretPaths": ".env"}, "must be a list"),
        ({"secretPaths": ["!.env.example"]}, "not a path pattern"),
        ({"secretPaths": ["config\\prod.yml"]}, "forward slashes"),
    ],
)
def test_a_wrong_policy_file_stops_the_task(gate, content, message):
    with pytest.raises(UsageError, match=message):
        gate.configure(content, "policy.json")


def test_judging_a_line_does_not_load_the_regex_engine():
    script = """
import sys
from teatro.config import policy
from teatro_lib.policy import gate, shell
assert len(shell.parse_line("git diff 2>&1 | grep -c 'a b' && ls *.py").commands) == 3
assert "re2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("key", ["blockedCommands", "requiredApprovals"])
def test_a_pasted_rule_that_could_never_match_is_refused(gate, key):
    with pytest.raises(UsageError, match="invisible character"):
        gate.configure({key: ["terraform\u200b apply"]}, "policy.json")
