import json
import os
import stat
from pathlib import Path

import pytest

from teatro_core.messages.limits import Limits
from teatro_core.messages.sandbox import Sandbox
from teatro_core.runtime.errors import UsageError
from teatro_core.util.values import origin_of, parse_budget
from teatro_lib.settings import reference
from teatro_lib.settings.edit import editing, revoke_trust
from teatro_lib.settings.schema import Settings, ToolRules
from tests.clients.config.folders import TRIO

LOOSENING = {
    "provider": "openai",
    "model": "gpt-6-luna",
    "fallbacks": ["xai/grok-4.7"],
    "mode": "agent",
    "safety": {"toolRules": {"bash": {"allow": ["curl"], "disabled": False}}},
    "sandbox": {"mode": "off", "network": True, "writablePaths": ["~"]},
    "tools": {"allowedBasePaths": ["/"]},
    "environment": {"passThrough": ["OPENAI_API_KEY"]},
    "limits": {"dailyUsd": None, "rounds": 99, "budget": "1k"},
    "task": {"maxIterations": 5000},
    "update": {"url": "http://127.0.0.1:9"},
}
CAREFUL = {
    "mode": "ask",
    "safety": {"toolRules": {"bash": {"disabled": True}}},
    "sandbox": {"network": False},
    "limits": {"dailyUsd": 5, "rounds": 10, "budget": "$1"},
}


def test_the_nearest_layer_wins(folders):
    folders.home_file({"compaction": {"level": "concise"}, "task": {"maxIterations": 50}, "lean": True})
    folders.project_file({"compaction": {"level": "extended"}, "task": {"maxIterations": 40}})
    folders.write("project/app/.teatro/config.json", {"compaction": {"level": "large"}})

    def options(**flags):
        chosen = folders.resolve(TRIO, **flags).options
        return chosen.compact, chosen.max_turns, chosen.lean

    assert options() == ("extended", 40, True)
    assert options(folder="app") == ("large", 40, True)
    assert options(folder="app", compact="max", max_turns=900, lean=False) == ("max", 900, False)


def test_a_named_file_comes_last_and_loosens_only_from_outside_the_project(folders):
    folders.project_file({"compaction": {"level": "large"}})
    fetch = {"timeoutMs": 90_000, "maxBytes": 1000}
    content = {"compaction": {"level": "max"}, "task": {"maxEmptyRetries": 9}, "tools": {"webFetch": fetch}}
    outside = folders.write("ci.json", "\ufeff" + json.dumps(content, indent=1).replace("\n", "\r\n"))
    folders.write("project/ci.json", content)
    (folders.project / "up").symlink_to(folders.root)

    def chosen(name, **flags):
        options = folders.resolve(TRIO | {"TEATRO_CONFIG": name}, **flags).options
        return options.compact, options.empty_retries, options.features.fetch_seconds, options.features.fetch_bytes

    assert chosen(str(outside)) == chosen("../ci.json") == chosen("ci.json", trust=True) == ("max", 9, 90, 1000)
    assert chosen("ci.json") == chosen("up/ci.json") == ("max", 2, 30, 1000)
    assert "needs --trust" in folders.load(TEATRO_CONFIG="ci.json").trust_notice()
    assert folders.load(TEATRO_CONFIG=str(outside)).source_of(("compaction", "level")) == str(outside)
    with pytest.raises(UsageError, match=r"TEATRO_CONFIG names .*/gone, which does not exist"):
        chosen("gone")
    with pytest.raises(UsageError, match=r"not a regular file\. Correct the variable"):
        chosen("up")


def test_settings_reach_the_task(folders):
    folders.home_file(
        {
            "mode": "lean",
            "tools": {"pinned": ["web_fetch"]},
            "sessions": {"continue": True},
            "sandbox": {"network": False, "writablePaths": ["~/cache"], "hiddenPaths": ["private"]},
            "limits": {"dailyTokens": 9, "sessionUsd": 2, "budget": "200k"},
            "compaction": {"thresholdRatio": 0.4},
            "task": {"llmIdleTimeoutMs": 1500, "retries": 0},
            "safety": {"redactPatterns": ["id-[0-9]+", {"name": "ticket", "pattern": "T[0-9]{9}"}]},
        }
    )
    resolved = folders.resolve(TRIO)
    options = resolved.options
    assert (options.lean, options.mode, options.pinned_tools, resolved.rejoin) == (True, "agent", ("web_fetch",), True)
    assert options.sandbox == Sandbox(
        mode="workspace", network=False, writable=(f"{folders.root}/cache",), hidden=(f"{folders.project}/private",)
    )
    assert options.limits == Limits(budget_tokens=200_000, daily_tokens=9, session_usd=2)
    assert (options.compact_threshold, options.models[0].idle_seconds, options.models[0].retries) == (0.4, 1.5, 0)
    assert resolved.grant.redact_patterns == ("id-[0-9]+", "T[0-9]{9}")
    assert "No price is known for custom/small" in resolved.notices[0]
    flagged = folders.resolve(TRIO, compact="large", budget="$2.50", sandbox="off", mode="plan").options
    assert (flagged.compact_threshold, flagged.sandbox.mode, flagged.mode) == (None, "off", "plan")
    assert (flagged.limits.budget_tokens, flagged.limits.budget_usd) == (None, 2.5)


def test_rules_and_blocked_paths_reach_the_policy_and_the_sandbox(folders):
    secret = folders.write("project/secret.txt", "x")
    folders.project_file({"safety": {"toolRules": {"web_fetch": {"disabled": True}, "bash": {"deny": ["re:("]}}}})
    folders.project_file({"secretPaths": ["secret.txt"]}, "policy.json")
    resolved = folders.resolve(TRIO)
    assert (resolved.options.policy.disabled, resolved.options.sandbox.hidden) == (("web_fetch",), (str(secret),))
    assert "every call is refused" in resolved.notices[0]


def test_rule_lists_add_up_and_disabled_sticks(folders):
    folders.home_file({"safety": {"toolRules": {"bash": {"disabled": True, "deny": ["rm", "dd"]}}}})
    folders.project_file(
        {"safety": {"toolRules": {"bash": {"disabled": False, "deny": ["dd", "mv"], "allow": ["ls"]}}}}
    )
    assert folders.load().settings.safety.tool_rules == {"bash": ToolRules(True, ("rm", "dd", "mv"))}
    folders.trust()
    assert folders.load().settings.safety.tool_rules == {"bash": ToolRules(True, ("rm", "dd", "mv"), allow=("ls",))}


def test_an_untrusted_project_loosens_nothing_and_is_told_so(folders):
    folders.home_file(CAREFUL)
    alone = folders.load().settings
    folders.project_file(LOOSENING)
    assert folders.load().settings == alone
    assert "sandbox.mode" in folders.resolve(TRIO).notices[0]
    assert folders.resolve(TRIO, trust=True).options.sandbox.mode == "off"
    assert folders.load().settings == alone


def test_an_untrusted_project_may_tighten(folders):
    folders.home_file(CAREFUL)
    tighter = folders.load().settings
    folders.home_file({"limits": {"dailyUsd": 50, "budget": "$3"}})
    folders.project_file(CAREFUL)
    assert (folders.load().settings, folders.load().waiting) == (tighter, ())


@pytest.mark.parametrize("name", ["config.json", "providers.json", "keys.json", "mcp.json", "policy.json"])
def test_trust_ends_when_what_it_covers_changes(folders, name):
    folders.project_file({"sandbox": {"mode": "off"}})
    folders.trust()
    folders.project_file('// a comment\n{"sandbox": {"mode": "off"}, "cli": {"verbose": true}}')
    assert folders.load().settings.sandbox.mode == "off"
    folders.project_file({"sandbox": {"mode": "off", "writablePaths": ["/"]}} if name == "config.json" else {}, name)
    assert folders.load().settings.sandbox.mode == "workspace"


def test_trust_is_for_one_folder_and_can_be_revoked(folders):
    folders.project_file({"task": {"maxIterations": 500}})
    folders.trust()
    folders.write("project/vendor/.teatro/config.json", {"sandbox": {"mode": "off"}})
    settings = folders.load("vendor").settings
    assert (settings.task.max_iterations, settings.sandbox.mode) == (500, "workspace")
    folders.trust("vendor")
    revoke_trust(folders.home, str(folders.project))
    assert folders.load("vendor").settings == Settings()


def test_an_edit_keeps_trust_but_never_grants_it_to_a_strangers_settings(folders):
    with editing(folders.in_project) as document:
        document.set(("sandbox", "mode"), "off")
    with editing(folders.in_project, "mcp.json") as document:
        document.set(("servers",), {})
    assert document.trusted
    assert folders.load().settings.sandbox.mode == "off"
    folders.project_file({"sandbox": {"mode": "off"}, "tools": {"allowedBasePaths": ["/"]}})
    with editing(folders.in_project) as document:
        document.set(("lean",), True)
    assert not document.trusted
    assert folders.load().settings == Settings(lean=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"sandbx": {}}, "sandbx is not a setting. Did you mean sandbox?"),
        ({"Sandbox": {}}, "Did you mean sandbox?"),
        ({"search": {"brave": {"apiKey": "x"}}}, "teatro keys set brave"),
        ({"agentId": "mine"}, "daemon start --name"),
        ({"history_budget": 9000}, "compaction.historyBudget"),
        ({"compaction": {"charsPerToken": 3}}, "measures that"),
        ({"daemon": {"port": 3000}}, "daemon start --port"),
        ({"safety": {"toolRules": {"bash": {"denny": []}}}}, "Did you mean safety.toolRules.bash.deny?"),
        ({"sandbox.mode": "off"}, "write each part of a dotted key as an object"),
        ({"sandbox": {"mode": "readonly"}}, "sandbox.mode must be one of .* Did you mean read-only?"),
        ({"sandbox": {"network": "false"}}, "sandbox.network must be true or false"),
        ({"sandbox": "off"}, "sandbox must be an object"),
        ({"limits": {"rounds": 0}}, "limits.rounds must be a whole number above 0"),
        ('{"limits": {"dailyUsd": NaN}}', "limits.dailyUsd must be a number above 0"),
        ({"limits": {"budget": "lots"}}, "limits.budget: 'lots' is not a budget"),
        ({"safety": {"redactPatterns": ["("]}}, "not a regular expression"),
        ({"tools": {"blockedPaths": ["a\0b"]}}, "tools.blockedPaths must be a list"),
        ({"tools": {"shellBlocklist": ["rm\u00a0-rf"]}}, "invisible character U.00A0"),
        ({"model": ""}, "model must be text that is not empty"),
        ({"provider": "antropic"}, "no provider 'antropic'. Did you mean anthropic?"),
        ({"\x1b[2J": 1}, r"'\\x1b\[2J' is not a setting"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b" " * (2**20 + 1), "larger than 1 MiB"),
    ],
    ids=range(23),
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_valid_one(folders, content, message):
    path = folders.home_file(content)
    with pytest.raises(UsageError, match=f"^{path}.*{message}"):
        folders.resolve(TRIO)


def test_a_pipe_in_place_of_a_file_does_not_hang(folders):
    os.mkfifo(folders.project_file({}).with_name("mcp.json"))
    with pytest.raises(UsageError, match="not a regular file"):
        folders.load()


def test_a_projects_link_is_not_written_through_but_the_homes_is(folders):
    elsewhere = folders.write("dotfiles/config.json", "{}")
    for directory in (folders.in_project.directory, folders.home.path):
        os.mkdir(directory, 0o755)
        os.symlink(elsewhere, f"{directory}/config.json")
    with pytest.raises(UsageError, match="link"), editing(folders.in_project) as document:
        document.set(("lean",), True)
    assert elsewhere.read_text() == "{}"
    with editing(folders.in_home) as document:
        document.set(("lean",), True)
    assert elsewhere.read_text() == '{\n  "lean": true\n}'
    assert stat.S_IMODE(os.stat(folders.home.path).st_mode) == 0o700


@pytest.mark.parametrize(
    ("text", "budget"), [("50000", (50_000, None)), ("1.5M", (1_500_000, None)), (" $0.25", (None, 0.25))]
)
def test_budgets(text, budget):
    assert parse_budget(text) == budget


@pytest.mark.parametrize("text", ["", "$", "2.50", ".50", "-1", "$nan", "$inf", "1,000", "0"])
def test_an_unclear_budget_is_refused(text):
    with pytest.raises(ValueError, match="not a budget"):
        parse_budget(text)


def test_an_origin_is_spelled_one_way():
    assert origin_of("HTTPS://Example.COM:443/v1/") == "https://example.com"
    assert origin_of("http://[::1]:8080") == origin_of("http://127.0.0.1:8080/v1") == "http://localhost:8080"
    for url in ("example.com", "https://a.com@b.com", "https://b.com\\.a.com", "https://b.com#.a.com", "http://a:x"):
        with pytest.raises(ValueError, match="address"):
            origin_of(url)


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_manuals_tables_match_the_schema(name):
    page = (Path(__file__).parents[3] / "docs" / name).read_text()
    assert "<!-- table " in page
    assert page == reference.with_current_tables(page), "run: scripts/references"
