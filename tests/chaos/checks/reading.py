"""Ways to read a record, which the checks share."""

import re

from tests.chaos.evidence import MARK

FULL_DISK = re.compile("disk is full|No space left|disk I/O error|Out of diskspace")


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def calls_of(task):
    errands = [event["call"] for event in of_type(task, "errand_begun")]
    return errands + [call for reply in of_type(task, "assistant_complete") for call in reply["calls"]]


def marks_of(task):
    """Each call's mark, by the call's id."""
    return {call["id"]: found[0] for call in calls_of(task) if (found := MARK.search(call["arguments"]))}


def successes(task):
    """The results that report a mark as made, each with its mark."""
    marks = marks_of(task)
    for result in of_type(task, "tool_result"):
        is_edit = result["toolName"] == "edit_file" and not result["error"]
        if result["callId"] in marks and (is_edit or result["content"].startswith("marked")):
            yield marks[result["callId"]], result


def goal_of(task):
    """The tag of a task's goal, or of the goal that a subagent works for. A task that asks no model has none."""
    said = " ".join(event["text"] for event in of_type(task, "user_message"))
    return found[1] if (found := re.search(r"(?:steps as|question\d+ for) (goal\d+)", said)) else ""


def end_of(task):
    return next(iter(of_type(task, "task_terminated")), {"status": "open", "error": "", "ts": task[-1]["ts"]})


def own_tasks(record):
    """Each task with its session, but not the copies that forks hold."""
    return [(session, task) for session in record.sessions if not session.is_fork for task in session.tasks]


def withdrawn_goals(record):
    """If a full disk keeps one attempt from starting, the command discards the others and fails, with no event."""
    owners = (x for x in record.witnesses if record.kinds.get(x.goal) == "attempts")
    return {x.goal for x in owners if x.code == 1 and not x.attempts and FULL_DISK.search(x.stderr)}


def struck(faults, kinds, began, ended):
    return any(fault.kind in kinds and fault.began <= ended and fault.ended >= began - 1 for fault in faults)
