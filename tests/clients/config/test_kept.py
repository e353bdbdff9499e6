import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro.config.manage_policy import add_rule, remove_rules
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.config import set_setting, unset_setting
from teatro_lib.settings.edit import revoke_trust
from tests.clients.config.folders import TRIO, Folders
from tests.support.fuzzing import quick

CONFIG = {
    "mode": "ask",
    "safety": {"toolRules": {"bash": {"deny": ["rm"], "requireConfirm": ["make"]}, "web_fetch": {"disabled": True}}},
    "sandbox": {"network": False, "hiddenPaths": ["/private"]},
    "limits": {"dailyUsd": 5, "budget": "$1"},
    "hooks": {"beforeTool": ["./guard", {"command": "./other", "tools": ["bash"]}]},
}
POLICY = {"secretPaths": ["*.pem"], "blockedCommands": ["dd"], "writablePaths": ["src/"]}


def rules(folders, **options):
    resolved = folders.resolve(TRIO, **options)
    policy, chosen = resolved.options.policy, resolved.settings
    listed = {(rule.tool, rule.action, rule.pattern) for rule in policy.rules}
    return listed, policy.disabled, policy.hidden, policy.writable, chosen.mode, chosen.limits, chosen.hooks


def strict_project(folders):
    folders.project_file(CONFIG)
    folders.project_file(POLICY, "policy.json")
    folders.trust()
    return rules(folders)


def test_removed_and_loosened_rules_hold_until_trust(folders):
    unruled, strict = rules(folders), strict_project(folders)
    folders.project_file({"mode": "agent", "limits": {"dailyUsd": 50}, "sandbox": {"network": True}})
    folders.project_file({}, "policy.json")
    assert rules(folders) == strict and not folders.load().settings.sandbox.network
    shutil.rmtree(folders.project / ".teatro")
    assert rules(folders, trust=True) == unruled
    assert rules(folders) == strict and "the earlier rules hold" in folders.load().trust_notice()
    folders.trust()
    assert (rules(folders), folders.load().waiting) == (unruled, ())


def test_a_link_to_the_home_or_a_new_root_frees_no_task(folders):
    strict = strict_project(folders)
    (folders.project / "app").mkdir()
    rules(folders, folder="app")
    (folders.project / "app/.git").mkdir()
    assert rules(folders, folder="app")[0] == strict[0]
    folders.trust("app")
    assert (rules(folders, folder="app")[0], rules(folders)) == (set(), strict)
    shutil.rmtree(folders.project / ".teatro")
    (folders.project / ".teatro").symlink_to(folders.home.path)
    assert rules(folders) == strict


def test_trusted_hooks_outlast_the_end_of_trust_but_not_its_withdrawal(folders):
    hooks = strict_project(folders)[-1]
    folders.project_file({}, "mcp.json")
    assert rules(folders)[-1] == hooks and "hooks" not in folders.load().trust_notice()
    folders.project_file(CONFIG | {"hooks": {"beforeTool": ["./planted", *CONFIG["hooks"]["beforeTool"]]}})
    assert rules(folders, trust=True)[-1] != hooks == rules(folders)[-1]
    revoke_trust(folders.home, str(folders.project))
    assert rules(folders)[-1].before_tool == ()


def test_a_stricter_value_waits_for_nothing(folders):
    for limit, paths in ((5, ["src/", "docs/"]), (4, ["src/"])):
        folders.project_file({"limits": {"dailyUsd": limit}})
        folders.project_file({"writablePaths": paths}, "policy.json")
        assert folders.resolve(TRIO).options.limits.daily_usd == limit and not folders.load().waiting


def test_teatros_own_commands_loosen_at_once_and_accept_nothing_else(folders):
    strict_project(folders)
    folders.project_file({name: part for name, part in CONFIG.items() if name != "limits"})
    remove_rules(folders.in_project, "bash", "rm")
    unset_setting(folders.in_project, "hooks")
    set_setting(folders.in_project, "mode", ["agent"])
    listed, *_, mode, limits, hooks = rules(folders)
    assert ("bash", "deny", "rm") not in listed and (mode, hooks.before_tool, limits.daily_usd) == ("agent", (), 5)


@quick(12)
@given(st.lists(st.tuples(st.sampled_from(["add", "remove", "write", "trust"]), st.sets(st.sampled_from("abc")))))
def test_only_the_user_ends_a_rule(tmp_path_factory, steps):
    folders, in_file, in_force = Folders(tmp_path_factory.mktemp("kept")), set(), set()
    for step, patterns in steps[:8]:
        if step == "write":
            folders.project_file({"safety": {"toolRules": {"bash": {"deny": sorted(patterns)}}}})
            in_file, in_force = patterns, in_force | patterns
        elif step == "trust":
            folders.trust()
            in_force = in_file
        elif step == "add":
            for pattern in sorted(patterns):
                add_rule(folders.in_project, "bash", "deny", pattern)
            in_file, in_force = in_file | patterns, in_force | patterns
        else:
            for pattern in sorted(patterns & in_file):
                remove_rules(folders.in_project, "bash", pattern)
            in_file, in_force = in_file - patterns, in_force - (patterns & in_file)
        assert {pattern for _, _, pattern in rules(folders)[0]} == in_force


@pytest.mark.parametrize("text", ["[", '{"rules": 1}'])
def test_a_damaged_copy_is_named(folders, text):
    folders.home_file(text, "kept-rules.json")
    with pytest.raises(UsageError, match=r"kept-rules\.json is damaged"):
        folders.load()
