"""The tools that the kernel answers itself."""

from typing import Any

from teatro_actors.kernel.loop.tools import message, plan, plan_mode, toolbox
from teatro_actors.kernel.loop.tools.own import OwnTool
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Trait

OWN_TOOLS: dict[str, OwnTool[Any]] = {
    "plan": OwnTool(plan.Plan, plan.run),
    "message": OwnTool(message.Say, message.run, traits=("speaks",)),
    "enter_plan_mode": OwnTool(plan_mode.EnterPlanMode, plan_mode.run, traits=("top_level",)),
    "toolbox": OwnTool(toolbox.Toolbox, toolbox.run, traits=("wraps_calls",)),
}


def has_trait(tool: str, trait: Trait) -> bool:
    return tool in OWN_TOOLS and trait in OWN_TOOLS[tool].traits


def unwrap(call: ToolCall) -> ToolCall:
    """Returns the call inside a wrapper, so that it meets the gate under its own name. Any other stays as it is."""
    return toolbox.inner_call(call) if has_trait(call.name, "wraps_calls") else call
