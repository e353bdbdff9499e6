"""What a task has changed reaches the project, from a worker, a subagent's checkout or the best attempt."""

from collections import Counter, defaultdict

from tests.chaos.checks.reading import (
    FULL_DISK,
    end_of,
    goal_of,
    marks_of,
    of_type,
    own_tasks,
    successes,
    withdrawn_goals,
)
from tests.chaos.record import LEASE_SECONDS


def no_work_is_lost(record):
    """A mark that a call reported is in the project. Work that was not merged is kept, and any loss is told."""
    arrived, kept = _all_marks(record.files), _all_marks(record.kept)
    merged_goals = {goal for goal, tries in _attempts(record).items() if any(_is_merged(x, arrived) for x, _ in tries)}
    discarded_goals = merged_goals | withdrawn_goals(record)
    tasks = {task[0]["task"]: task for _, task in own_tasks(record)}
    for session, task in own_tasks(record):
        parent, is_attempt = tasks.get(task[0]["options"]["parent"]), bool(task[0]["options"]["worktree"])
        if is_attempt and goal_of(task) in discarded_goals:
            continue
        for mark, result in successes(task):
            may_be_kept = is_attempt or (parent and _was_told_of_unmerged_work(parent))
            if mark in arrived or (may_be_kept and mark in kept):
                continue
            if not _was_told_of_loss(task, result):
                yield f"{session.label}: {mark} was made, and is not in the project"
            elif mark not in record.kept_on_workers and not _lost_its_worker(record, task, result):
                yield f"{session.label}: {mark} did not come home, and its worker did not keep it"


def one_attempt_is_merged_whole_or_none(record):
    arrived = _all_marks(record.files)
    owners = {witness.goal: witness for witness in record.witnesses}
    closed = [session.tasks[0] for session in record.sessions if of_type(session.events, "worktree_closed")]
    for goal, tries in _attempts(record).items():
        merged = [(task, marks) for task, marks in tries if _is_merged(task, arrived)]
        if len(merged) > 1 or any(marks - arrived or end_of(task)["status"] != "done" for task, marks in merged):
            yield f"{goal}: the project has {[(marks & arrived, marks) for _, marks in merged]}"
        if owners[goal].code == 0 and not merged:
            yield f"{goal}: the command succeeded, and merged nothing"
        is_tidy = owners[goal].code == 0 and "could not be removed" not in owners[goal].stderr
        if is_tidy and sum(goal_of(task) == goal for task in closed) != len(tries):
            yield f"{goal}: a worktree outlasted the merge"


def every_subagent_runs_once_and_reports_once(record):
    """And it starts no call once its parent has ended."""
    children = defaultdict(list)
    for session, task in own_tasks(record):
        if session.is_subagent:
            children[task[0]["options"]["parent"]].append(task)
    for session, task in own_tasks(record):
        own, end = children[task[0]["task"]], end_of(task)
        starts, reports = (
            Counter(x["callId"] for x in of_type(task, f"subagent_{y}")) for y in ("started", "finished")
        )
        questions = Counter(of_type(child, "user_message")[0]["text"] for child in own if goal_of(child))
        if max([*starts.values(), *reports.values(), *questions.values()], default=1) > 1:
            yield f"{session.label}: a subagent started or reported twice"
        if end["status"] == "done" and not (starts == reports and len(own) == len(starts)):
            yield f"{session.label} is done with {len(own)} subagents, {len(starts)} starts and {len(reports)} reports"
        late = [x for child in own for x in of_type(child, "tool_started") if x["ts"] > end["ts"] + 1]
        if late:
            yield f"{session.label}: a subagent outlived it"


def no_copy_is_left_behind(record):
    """A subagent's checkout may stay if the user was told of it, or if its task was cut short."""
    yield from record.litter
    tasks = {task[0]["task"]: task for _, task in own_tasks(record)}
    for folder in record.checkouts:
        parent = tasks.get(folder.rpartition("/")[2].partition("-")[0])
        if parent is None:
            yield folder
            continue
        is_told = any(folder in notice["text"] for notice in of_type(parent, "system_notice"))
        if end_of(parent)["status"] == "done" and not is_told:
            yield folder


def _is_merged(task, arrived):
    """A call whose outcome is unknown may have left its mark too."""
    return not arrived.isdisjoint(marks_of(task).values())


def _all_marks(files):
    return {mark for marks in files.values() for mark in marks}


def _attempts(record):
    """The attempts at each goal, each with the marks that it reported."""
    found = defaultdict(list)
    for session, task in own_tasks(record):
        if not session.is_subagent and record.kinds.get(goal := goal_of(task)) == "attempts":
            found[goal].append((task, {mark for mark, _ in successes(task)}))
    return found


def _was_told_of_unmerged_work(task):
    told = any("was not merged" in notice["text"] for notice in of_type(task, "system_notice"))
    return told or bool(FULL_DISK.search(end_of(task)["error"]))


def _lost_its_worker(record, task, result):
    """A worker that ends before it hears of its task's end cannot keep anything."""
    if any(lost["seq"] > result["seq"] for lost in of_type(task, "worker_lost")):
        return True
    ids = {x["site"]["worker"].removeprefix("worker:")[:8] for x in of_type(task, "worker_assigned")}
    deadline = end_of(task)["ts"] + 2 * LEASE_SECONDS
    return any(
        life.id in ids and life.code == -9 and result["ts"] - 1 < life.ended < deadline for life in record.workers
    )


def _was_told_of_loss(task, result):
    """Only changes that were still on a worker can be lost."""
    for event in task:
        if event["type"] == "worker_synced" and event["mark"] >= result["seq"] and not event["trouble"]:
            return False
        if event["type"] == "worker_lost" and event["seq"] > result["seq"]:
            return bool(event["trouble"])
    return "may not have come home" in end_of(task)["error"] or bool(FULL_DISK.search(end_of(task)["error"]))
