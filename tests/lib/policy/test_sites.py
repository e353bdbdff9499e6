import json

from msgspec.structs import replace

from teatro_core.messages.features import Features
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Inspection, Intent
from teatro_lib.browser.tools import ISOLATED_TOOLS, OWN_TOOLS, specs
from teatro_lib.policy.gate import SessionContext, judge, words_to_inspect

SPECS = {spec.definition.name: spec for spec in specs(OWN_TOOLS | ISOLATED_TOOLS)}
WIKI = "https://wiki.example.com"


def verdict(gate, *sites, tool="browser", granted=(), picture=False, arguments=None, **options):
    call, options = ToolCall(id="1", name=tool, arguments=json.dumps(arguments or {})), replace(gate.options, **options)
    context = SessionContext(str(gate.project), granted=frozenset(granted))
    gate.inspected = words_to_inspect(SPECS[tool], call, options, context) is not None
    inspection = (
        Inspection(session="session", call_id="1", intent=Intent(sites=sites, unredactable=picture))
        if gate.inspected
        else None
    )
    return judge(SPECS[tool], call, inspection, options, context).action


def test_rules_name_sites(gate):
    gate.rules("browser", allow=[WIKI], deny=["bank.example.com"])
    assert verdict(gate, WIKI) == "allow"
    assert verdict(gate, f"{WIKI}.other.test") == verdict(gate, WIKI, "https://ads.test") == "ask"
    assert verdict(gate, "https://bank.example.com", yolo=True) == "deny"
    assert verdict(gate, WIKI, mode="ask") == "deny"


def test_what_allows_the_isolated_browser_does_not_allow_the_users(gate):
    for reason in ({"granted": [f"isolated browser {WIKI}"]}, {"features": Features(private_origins=(WIKI,))}):
        assert verdict(gate, WIKI, tool="browser_click", **reason) == "allow"
        assert verdict(gate, WIKI, **reason) == "ask"
    assert verdict(gate, WIKI, tool="browser_click") == "ask"


def test_only_a_rule_that_names_screenshots_lets_them_through(gate):
    gate.rules("browser", allow=["re:.*"])
    assert (verdict(gate, WIKI), verdict(gate, WIKI, picture=True, yolo=True)) == ("allow", "ask")
    gate.rules("browser", allow=["screenshot"])
    assert (verdict(gate, WIKI, picture=True), verdict(gate, WIKI, picture=True, yolo=True)) == ("ask", "allow")


def test_a_secret_in_a_sites_name_never_reaches_the_bridge(gate):
    assert verdict(gate, arguments={"url": "https://[REDACTED:key].example.com/"}, yolo=True) == "deny"
    assert not gate.inspected
