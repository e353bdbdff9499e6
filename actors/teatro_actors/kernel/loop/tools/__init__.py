"""The tools that the kernel answers itself."""

from typing import Any

from teatro_actors.kernel.loop.tools import message, plan, plan_mode, toolbox
from teatro_actors.kernel.loop.tools.own import OwnTool

OWN_TOOLS: dict[str, OwnTool[Any]] = {
    "plan": OwnTool(plan.Plan, plan.run),
    "message": OwnTool(message.Say, message.run),
    "enter_plan_mode": OwnTool(plan_mode.EnterPlanMode, plan_mode.run, traits=("top_level",)),
    "toolbox": OwnTool(toolbox.Toolbox, toolbox.run),
}
