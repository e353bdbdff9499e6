"""Holds a task's answer to the JSON Schema that its caller gave."""

from typing import TYPE_CHECKING

from teatro_actors.kernel.loop.state import Task
from teatro_core.messages import events as e
from teatro_core.messages.tasks import TaskOptions

if TYPE_CHECKING:
    from teatro_lib.json_schema import Checked

MAX_MISFITS = 3
REQUEST = "A program reads this task's final answer. Give only one JSON value there, which fits this JSON Schema:"


def announce(options: TaskOptions) -> list[e.JournaledEvent]:
    """It is no part of the system prompt, which subagents and the session's later tasks share."""
    schema = _schema_of(options)
    return [e.ReminderQueued(text=f"{REQUEST}\n{schema}")] if schema else []


def advance(task: Task) -> list[e.JournaledEvent]:
    """The schema is sent again, since compaction may have removed it."""
    checked = _checked(task)
    if not checked or not checked.faults or task.misfits >= MAX_MISFITS:
        return []
    text = f"Your answer does not fit: {'; '.join(checked.faults)}.\n{REQUEST}\n{_schema_of(task.options)}"
    notice = e.SystemNotice(text="Back to the model, since its answer does not fit the output schema.")
    return [notice, e.SystemReminder(text=text, kind="answer_misfit")]


def unmet(task: Task) -> str:
    checked = _checked(task)
    if not checked or not checked.faults:
        return ""
    return f"After {task.misfits + 1} tries the answer does not fit the output schema: {'; '.join(checked.faults)}."


def fitting_json(task: Task) -> str:
    checked = _checked(task)
    return checked.text if checked else ""


def _schema_of(options: TaskOptions) -> str:
    return "" if options.parent else options.prompting.output_schema


def _checked(task: Task) -> "Checked | None":
    if not (schema := _schema_of(task.options)):
        return None
    from teatro_lib.json_schema import check

    return check(schema, task.final or "")
