"""The `plan` tool."""

from teatro_actors.kernel.loop.internal_calls import internal_call
from teatro_actors.kernel.loop.tools.own import Context
from teatro_core.messages.events import JournaledEvent, Phase, PlanUpdated
from teatro_core.messages.tools import Arguments


class Plan(Arguments, frozen=True):
    """Set the to-do list. A phase's role (coding, writing, research, analysis) brings a checklist."""

    goal: str
    phases: tuple[Phase, ...]


def run(plan: Plan, context: Context) -> list[JournaledEvent]:
    done = sum(phase.state == "done" for phase in plan.phases)
    saved = context.result(f"Plan saved: {done} of {len(plan.phases)} done.")
    begun = _roles_in_play(plan.phases) - _roles_in_play(context.plan.phases if context.plan else ())
    checklists = [internal_call("role", "role", f"{context.call.id}:{role}", name=role) for role in sorted(begun)]
    return [PlanUpdated(goal=plan.goal, phases=plan.phases), saved, *checklists]


def _roles_in_play(phases: tuple[Phase, ...]) -> set[str]:
    return {phase.role for phase in phases if phase.state == "doing" and phase.role}
