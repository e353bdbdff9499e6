"""Each task ends as the faults allow, and its client says so."""

import re
from collections import Counter

from teatro.web.app import STOPPING
from tests.chaos.checks.reading import FULL_DISK, end_of, goal_of, of_type, own_tasks, struck, withdrawn_goals
from tests.chaos.checks.workers import is_explained_by_workers

EXIT_CODES = {"done": 0, "failed": 1, "interrupted": 1, "cancelled": 130}
SUPERVISOR_KILLS = ("kill the supervisor", "kill everything")
# Each of these can end the far side of a remote command, or the daemon.
FAR_KILLS = ("kill everything", "kill any process", "kill a relay")
DAEMON_ENDS = ("kill everything", "kill any process", "kill the daemon", "stop the daemon")
STEP_KILLS = re.compile("kill (the kernel|the executor|the supervisor|several|any)")
GRACE_SECONDS = 20  # A task outlives its client by five seconds, which each restart begins anew.


def every_task_finishes_unless_a_fault_may_end_it(record):
    owners = {witness.goal: witness for witness in record.witnesses}
    parents = {task[0]["task"]: task for _, task in own_tasks(record)}
    for session, task in own_tasks(record):
        goal, end = goal_of(task), end_of(task)
        if (count := len(of_type(task, "task_terminated"))) != 1:
            yield f"{session.label}: a task has {count} ends"
        elif goal and end["status"] != "done":
            parent = parents.get(task[0]["options"]["parent"])
            if parent and end_of(parent)["status"] != "done":
                continue
            if not _has_cause(record, session, task, owners.get(goal)):
                yield f"{session.label}: {goal} ended as {end['status']}: {end['error']}"


def every_session_can_be_continued(record):
    yield from (f"{name}: {outcome}" for name, outcome in record.continued.items() if outcome != "done")


def every_goal_is_started_once(record):
    goals = Counter(goal_of(task) for session, task in own_tasks(record) if not session.is_subagent)
    for goal, count in goals.items():
        if goal and count > {"attempts": 2, "schedule": count}.get(record.kinds[goal], 1):
            yield f"{goal} was started {count} times"


def every_client_reports_its_outcome(record):
    for witness in record.witnesses:
        ends, kind = of_type(witness.events, "task_terminated"), record.kinds.get(witness.goal)
        if "Traceback" in witness.stderr:
            yield f"{witness.session}: {witness.stderr[-1500:]}"
        elif kind == "web":
            errors = [text for status, text in witness.refusals if status >= 500 and not FULL_DISK.search(text)]
            if struck(record.faults, ["stop the daemon"], witness.began - GRACE_SECONDS, witness.ended):
                errors = [text for text in errors if STOPPING not in text]
            if errors or (witness.number and not ends):
                yield f"{witness.session}: a web client got {errors}, and the ends {ends}"
        elif kind and not witness.killed and not _met_a_stated_limit(record, witness):
            code = EXIT_CODES.get(ends[-1]["status"]) if ends else witness.result.get("exitCode")
            if not (FULL_DISK.search(witness.stderr) if code is None else witness.code == code):
                yield f"{witness.session}: exit code {witness.code} after {ends}: {witness.stderr}"


def only_the_task_of_a_client_that_ended_is_cancelled(record):
    if record.partings not in (None, {"killed": "cancelled", "suspended": "done", "detached": "done"}):
        yield str(record.partings)


def _has_cause(record, session, task, owner):
    """`owner` is the client that began the task, or its parent. A scheduled run has none."""
    end, kind = end_of(task), record.kinds[goal_of(task)]
    span = (task[0]["ts"], end["ts"])
    seen = [event for events in (owner.events, *owner.attempts.values()) for event in events] if owner else []
    errors = " ".join([end["error"], *(event["error"] for event in of_type(seen, "task_terminated"))])
    if struck(record.faults, ["fill the disk"], *span) and FULL_DISK.search(errors):
        return True
    if end["status"] == "cancelled" and "by the user" in end["error"]:
        return _was_asked_to_cancel(record, session, *span) or goal_of(task) in withdrawn_goals(record)
    if end["status"] == "failed":
        return is_explained_by_workers(record, task) or _lost_a_check(record, task)
    if kind in ("web", "schedule"):  # These go on with no client, but only the daemon can lend them their keys anew.
        is_unattended = struck(record.faults, DAEMON_ENDS, span[0] - GRACE_SECONDS, span[1])
        return end["status"] == "interrupted" and is_unattended and struck(record.faults, SUPERVISOR_KILLS, *span)
    is_unattended = owner.killed
    if kind == "remote":  # Neither a cut link nor the laptop's death ends the command.
        is_unattended = struck(record.faults, (*FAR_KILLS, *SUPERVISOR_KILLS), span[0] - GRACE_SECONDS, span[1])
    if end["status"] == "cancelled":
        return is_unattended
    is_unattended = is_unattended or struck(owner.pauses, ["pause a client"], *span)
    return end["status"] == "interrupted" and is_unattended and struck(record.faults, SUPERVISOR_KILLS, *span)


def _lost_a_check(record, task):
    """A check that a kill cut off has not passed, and is not run again."""
    checks = [x for x in of_type(task, "tool_result") if x["errand"] and x["toolName"] == "bash"]
    kills = {fault.kind for fault in record.faults if STEP_KILLS.search(fault.kind) or fault.kind == "kill everything"}
    was_cut_off = any(result["error"] and result["exitCode"] in (None, 137) for result in checks)
    return was_cut_off and struck(record.faults, kills, task[0]["ts"], end_of(task)["ts"])


def _met_a_stated_limit(record, witness):
    """A remote client gives up if it cannot reach the broker within ten seconds of its start."""
    is_unreached = "No broker with the expected key" in witness.stderr and witness.ended - witness.began >= 10
    return (is_unreached and not witness.events) or _lost_a_merge_step_twice(record, witness)


def _lost_a_merge_step_twice(record, witness):
    """A step of a merge has no journal, and gets two tries. The command then fails, and the work is kept."""
    kills = [
        x for x in record.faults if STEP_KILLS.search(x.kind) and x.began <= witness.ended and x.ended >= witness.began
    ]
    is_told = "lost in a crash" in witness.stderr or "Outcome unknown" in witness.stderr
    return bool(witness.attempts) and witness.code == 1 and is_told and len(kills) > 1


def _was_asked_to_cancel(record, session, began, ended):
    clients = (witness for witness in record.witnesses if witness.session == session.name)
    here = (x for x in record.cancellations if (x.project, x.session) == (session.project, session.number))
    by_a_client = any(what == "cancel" for witness in clients for what, _ in witness.asked)
    return by_a_client or any(each.asked <= ended and each.confirmed >= began for each in here)
