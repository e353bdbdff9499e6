"""Which edit tool a model is offered."""

import pytest

from teatro.config.facts import trained_edit_tool
from teatro_actors.executor.catalogue import all_tools
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages.hooks import Hook
from teatro_core.messages.model import Model
from teatro_core.messages.policy import Policy, Rule
from teatro_core.messages.tasks import TaskOptions

CATALOGUE = Catalogue(tool.spec for _, tool in all_tools())


def offered(name, **options):
    model = Model(provider="p", name=name, base_url="u", edit_tool=trained_edit_tool(name))
    tools = CATALOGUE.offered(TaskOptions(project="/p", folder="/p", models=(model,), **options))
    return {tool.name: bool(tool.grammar) for tool in tools if tool.name in ("edit_file", "apply_patch")}


def test_only_gpt_from_5_on_gets_the_patch_tool():
    for name in ("gpt-6.2-sol", "openai/gpt-5.1-codex", "us.openai.gpt-5.5"):
        assert offered(name) == {"apply_patch": True}
    for name in ("claude-opus-5-6", "gpt-4.1", "gpt-35-turbo", "openai/gpt-oss-120b"):
        assert offered(name) == {"edit_file": False}
    assert offered("other", pinned_tools=("apply_patch",)) == {"edit_file": False, "apply_patch": False}


@pytest.mark.parametrize(
    ("tools", "expected"), [(("edit_file",), "edit_file"), (("edit_file", "apply_patch"), "apply_patch")]
)
def test_what_guards_only_edit_file_keeps_it_the_edit_tool(tools, expected):
    rules = tuple(Rule(tool=tool, action="deny", pattern="locked/") for tool in tools)
    assert list(offered("gpt-6", policy=Policy(rules=rules))) == [expected]
    assert list(offered("gpt-6", hooks=(Hook(event="afterTool", command="fmt", tools=tools),))) == [expected]
    assert list(offered("gpt-6", policy=Policy(disabled=("apply_patch",)))) == ["edit_file"]
