"""What stands between the model's answer and the task's end: its schema, staged changes, the checks, then the hooks.

Each step yields the next events, or nothing once it is satisfied. A reminder sends the task back to the model.
"""

from teatro_actors.kernel.loop import checks, hooks, output_schema
from teatro_actors.kernel.loop.internal_calls import internal_call
from teatro_actors.kernel.loop.state import Task
from teatro_core.messages import events as e
from teatro_lib.policy import EXIT_PLAN_TOOL

MAX_SENT_BACK = 3


def advance(task: Task) -> list[e.JournaledEvent]:
    return output_schema.advance(task) or _settle_staged_changes(task) or checks.advance(task) or _run_end_hooks(task)


def final_text(task: Task) -> str:
    """After a dry run, the answer ends with all that would have changed."""
    answer, staged = output_schema.fitting_json(task) or task.final or "", task.result_of("staged")
    if task.options.dry_run and staged and staged.diff:
        return f"{answer}\n\nDry run, so none of this was applied:\n\n````diff\n{staged.diff.rstrip()}\n````"
    return answer


def _settle_staged_changes(task: Task) -> list[e.JournaledEvent]:
    if task.options.mode != "plan":
        return []
    if (staged := task.result_of("staged")) is None:
        return [internal_call("staged", "staged_changes")]
    if not staged.diff:
        return []
    if task.options.dry_run:
        return [] if task.result_of("discard") else [internal_call("discard", "discard_staged")]
    if outcome := task.result_of("apply"):
        return [e.SystemReminder(text=outcome.content)] if outcome.denial == "declined_with_reason" else []
    # If the model has made this call in vain, and edited nothing since, the user is not asked again.
    return [] if EXIT_PLAN_TOOL in task.failed_tools else [internal_call("apply", EXIT_PLAN_TOOL, gated=True)]


def _run_end_hooks(task: Task) -> list[e.JournaledEvent]:
    result = task.result_of("taskEnd")
    if result is None:
        return hooks.hook_call(task.options, "taskEnd", text=task.final or "", case="again" if task.sent_back else "")
    decision, words = hooks.decision_of(result)
    if decision == "deny" and task.sent_back < MAX_SENT_BACK:
        return [e.SystemReminder(text=f"The user's hook does not accept the task as finished: {words}")]
    return []


def unmet(task: Task) -> str:
    """Says why a task that cannot be sent back again is not done."""
    result = task.result_of("taskEnd")
    decision, words = hooks.decision_of(result) if result else ("pass", "")
    if decision == "deny":
        return f"A taskEnd hook still refuses: {words}"
    return checks.unmet(task) or output_schema.unmet(task)
