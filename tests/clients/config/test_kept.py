import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro.config.manage_policy import add_rule, remove_rules
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.config import set_setting, unset_setting
from teatro_lib.settings.edit import revoke_trust
from tests.clients.config.place import TRIO, Place
from tests.support.fuzzing import quick

CONFIG = {
    "mode": "ask",
    "safety": {"toolRules": {"bash": {"deny": ["rm"], "requireConfirm": ["make"]}, "web_fetch": {"disabled": True}}},
    "sandbox": {"network": False, "hiddenPaths": ["/private"]},
    "limits": {"dailyUsd": 5, "budget": "$1"},
    "hooks": {"beforeTool": ["./guard", {"command": "./other", "tools": ["bash"]}]},
}
POLICY = {"secretPaths": ["*.pem"], "blockedCommands": ["dd"], "writablePaths": ["src/"]}


def rules(place, **options):
    resolved = place.resolve(TRIO, **options)
    policy, chosen = resolved.options.policy, resolved.settings
    listed = {(rule.tool, rule.action, rule.pattern) for rule in policy.rules}
    return listed, policy.disabled, policy.hidden, policy.writable, chosen.mode, chosen.limits, chosen.hooks


def strict_project(place):
    place.project_file(CONFIG)
    place.project_file(POLICY, "policy.json")
    place.trust()
    return rules(place)


def test_removed_and_loosened_rules_hold_until_trust(place):
    unruled, strict = rules(place), strict_project(place)
    place.project_file({"mode": "agent", "limits": {"dailyUsd": 50}, "sandbox": {"network": True}})
    place.project_file({}, "policy.json")
    assert rules(place) == strict and not place.load().settings.sandbox.network
    shutil.rmtree(place.project / ".teatro")
    assert rules(place, trust=True) == unruled
    assert rules(place) == strict and "the earlier rules hold" in place.load().trust_notice()
    place.trust()
    assert (rules(place), place.load().waiting) == (unruled, ())


def test_a_link_to_the_home_or_a_new_root_frees_no_task(place):
    strict = strict_project(place)
    (place.project / "app").mkdir()
    rules(place, folder="app")
    (place.project / "app/.git").mkdir()
    assert rules(place, folder="app")[0] == strict[0]
    place.trust("app")
    assert (rules(place, folder="app")[0], rules(place)) == (set(), strict)
    shutil.rmtree(place.project / ".teatro")
    (place.project / ".teatro").symlink_to(place.home.path)
    assert rules(place) == strict


def test_trusted_hooks_outlast_the_end_of_trust_but_not_its_withdrawal(place):
    hooks = strict_project(place)[-1]
    place.project_file({}, "mcp.json")
    assert rules(place)[-1] == hooks and "hooks" not in place.load().trust_notice()
    place.project_file(CONFIG | {"hooks": {"beforeTool": ["./planted", *CONFIG["hooks"]["beforeTool"]]}})
    assert rules(place, trust=True)[-1] != hooks == rules(place)[-1]
    revoke_trust(place.home, str(place.project))
    assert rules(place)[-1].before_tool == ()


def test_a_stricter_value_waits_for_nothing(place):
    for limit, paths in ((5, ["src/", "docs/"]), (4, ["src/"])):
        place.project_file({"limits": {"dailyUsd": limit}})
        place.project_file({"writablePaths": paths}, "policy.json")
        assert place.resolve(TRIO).options.limits.daily_usd == limit and not place.load().waiting


def test_teatros_own_commands_loosen_at_once_and_accept_nothing_else(place):
    strict_project(place)
    place.project_file({name: part for name, part in CONFIG.items() if name != "limits"})
    remove_rules(place.in_project, "bash", "rm")
    unset_setting(place.in_project, "hooks")
    set_setting(place.in_project, "mode", ["agent"])
    listed, *_, mode, limits, hooks = rules(place)
    assert ("bash", "deny", "rm") not in listed and (mode, hooks.before_tool, limits.daily_usd) == ("agent", (), 5)


@quick(12)
@given(st.lists(st.tuples(st.sampled_from(["add", "remove", "write", "trust"]), st.sets(st.sampled_from("abc")))))
def test_only_the_user_ends_a_rule(tmp_path_factory, steps):
    place, in_file, in_force = Place(tmp_path_factory.mktemp("kept")), set(), set()
    for step, patterns in steps[:8]:
        if step == "write":
            place.project_file({"safety": {"toolRules": {"bash": {"deny": sorted(patterns)}}}})
            in_file, in_force = patterns, in_force | patterns
        elif step == "trust":
            place.trust()
            in_force = in_file
        elif step == "add":
            for pattern in sorted(patterns):
                add_rule(place.in_project, "bash", "deny", pattern)
            in_file, in_force = in_file | patterns, in_force | patterns
        else:
            for pattern in sorted(patterns & in_file):
                remove_rules(place.in_project, "bash", pattern)
            in_file, in_force = in_file - patterns, in_force - (patterns & in_file)
        assert {pattern for _, _, pattern in rules(place)[0]} == in_force


@pytest.mark.parametrize("text", ["[", '{"rules": 1}'])
def test_a_damaged_copy_is_named(place, text):
    place.home_file(text, "kept-rules.json")
    with pytest.raises(UsageError, match=r"kept-rules\.json is damaged"):
        place.load()
