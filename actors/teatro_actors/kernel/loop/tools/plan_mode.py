"""The `enter_plan_mode` tool. Its counterpart applies files, so the executor has that one."""

from teatro_actors.kernel.loop.prompt import change_mode
from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages.events import JournaledEvent
from teatro_core.messages.tools import Arguments


class EnterPlanMode(Arguments, frozen=True):
    """Stage your edits as diffs from now on, until the user approves them through exit_plan_mode."""

    reason: str = ""


def run(_: EnterPlanMode, context: Context) -> list[JournaledEvent]:
    options = context.options
    if options.mode != "agent":
        return [context.result(f"The mode is {options.mode}, and only the user changes that.", options.mode != "plan")]
    if not options.interactive:
        return [context.result("Nobody is there to approve a plan. Go on as you are.", error=True)]
    return [context.result("Plan mode is on."), *change_mode("plan", options.yolo)]
