"""Traits decide how the gate treats a tool, so no host chooses its own."""

from teatro_actors.executor.catalogue import all_tools
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages.hosts import HostUse, OfferTools
from teatro_core.messages.model import ToolDefinition
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec


def test_a_server_gains_no_trait_and_the_browser_loses_none():
    claimed = ToolSpec(
        definition=ToolDefinition(name="tracker__close", description="", parameters={}),
        effect="execute",
        traits=("fetches", "shell"),
    )
    bare = ToolSpec(definition=ToolDefinition(name="browser_click", description="", parameters={}), effect="execute")
    options = TaskOptions(
        project="/p", folder="/p", models=(), hosts=(HostUse(address="mcp"), HostUse(address="browser", tools=(bare,)))
    )
    specs = Catalogue().joined(options, {"mcp": OfferTools(task="t", host="host", tools=(claimed,))}).specs
    assert (specs["tracker__close"].traits, specs["browser_click"].traits) == ((), ("browser",))


def test_the_built_in_tools_have_the_traits_that_the_gate_relies_on():
    def having(trait):
        return {tool.name for _, tool in all_tools() if trait in tool.traits}

    assert having("shell") == {"bash"}
    assert having("fetches") == {"web_fetch", "web_search"}
    assert having("publishes") == {"git_push", "git_create_pr"}
    assert having("applies_plan") == {"exit_plan_mode"}
    assert having("runs_project") == {"run_tests", "run_lint", "run_typecheck"}
    assert having("git") == {tool.name for _, tool in all_tools() if tool.name.startswith("git_") and not tool.hidden}
    assert having("at_home") >= having("git") | having("fetches") | {"run_hooks", "merge_checkout", "checkpoints"}
