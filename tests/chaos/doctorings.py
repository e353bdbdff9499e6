"""Changes to the record of a sound run, of which each must make a check fail.

They touch only what each lane did before the first fault, which is the same in every run.
"""

from msgspec.structs import replace

from tests.chaos.checks import calls, coverage, events, processes, requests, schedules, secrets, tasks, work, workers
from tests.chaos.checks.reading import end_of, goal_of, of_type, own_tasks, successes
from tests.chaos.record import NEVER, Cancellation, Conversation, Witness


def first_tasks(record, kind, are_subagents=False):
    """The tasks of the first goal of a kind, each with its session."""
    goal = next(goal for goal, its_kind in record.kinds.items() if its_kind == kind)
    return [each for each in own_tasks(record) if goal_of(each[1]) == goal and each[0].is_subagent == are_subagents]


def task_of(record, kind):
    return first_tasks(record, kind)[0][1]


def client_of(record, kind):
    return next(witness for witness in record.witnesses if record.kinds.get(witness.goal) == kind)


def first_command(record):
    """The session of the first plain command with only that task, and its client."""
    session, task = first_tasks(record, "command")[0]
    session.events, session.replayed = task, session.replayed[: len(task)]
    record.witnesses = [x for x in record.witnesses if x.session != session.name or x.goal == goal_of(task)]
    return session, client_of(record, "command")


def first(session, kind):
    return of_type(session.events, kind)[0]


def remove_marks(record, task):
    gone = {mark for mark, _ in successes(task)}
    record.files = {path: [mark for mark in marks if mark not in gone] for path, marks in record.files.items()}


def drop_what_a_worker_should_keep(record):
    task = task_of(record, "worker")
    remove_marks(record, task)
    for synced in of_type(task, "worker_synced"):
        synced["mark"] = 0
    end_of(task)["error"] = "The last changes made there may not have come home."


def merge_both_attempts(record):
    record.files["both"] = [mark for _, task in first_tasks(record, "attempts") for mark, _ in successes(task)]


def lose_the_worker(record):
    session, task = first_tasks(record, "worker")[0]
    assigned = of_type(task, "worker_assigned")[0]
    session.events.insert(2, {"type": "worker_lost", "worker": assigned["site"]["worker"], "ts": assigned["ts"]})
    for life in record.workers:
        life.ended = NEVER


def repeat_event(record, kind, event_type):
    session, task = first_tasks(record, kind)[0]
    session.events.insert(2, of_type(task, event_type)[0])


def change_first_run(record, **changes):
    run = min(record.runs.values(), key=lambda run: run.due)
    record.runs[run.task] = replace(run, **changes)


def report_failure_early(witness):
    witness.events[1:] = [{**witness.events[-1], "seq": 0, "status": "failed"}]


STEER = {"type": "input_queued", "text": "Hint 0 for goal0. Use it"}
DELTA = {"type": "assistant_content_delta", "attempt": "again", "offset": 0, "text": "ab"}
# Each takes the record and what `first_command` returns.
DOCTORINGS = {
    events.no_event_that_a_client_saw_is_lost_or_repeated: [
        lambda r, s, w: s.events.pop(),
        lambda r, s, w: w.events.append(w.events[-1]),
        lambda r, s, w: first(s, "tool_result").update(content="other"),
        lambda r, s, w: client_of(r, "web").events.extend(client_of(r, "web").events),
        lambda r, s, w: client_of(r, "remote").events.remove(of_type(client_of(r, "remote").events, "tool_result")[0]),
        lambda r, s, w: [seen.reverse() for seen in client_of(r, "attempts").attempts.values()],
    ],
    events.streamed_text_has_no_gap_or_repeat: [
        lambda r, s, w: w.events.extend([DELTA, DELTA]),
        lambda r, s, w: w.events.extend([DELTA, {**DELTA, "offset": 3}]),
    ],
    events.sequence_numbers_have_no_gap: [lambda r, s, w: s.events.pop(1)],
    events.every_session_opens_whole: [
        lambda r, s, w: s.replayed.pop(),
        lambda r, s, w: r.databases.update(journal="page 2 is never used"),
    ],
    calls.every_call_has_exactly_one_result: [
        lambda r, s, w: s.events.remove(first(s, "tool_result")),
        lambda r, s, w: s.events.append(first(s, "tool_result")),
        lambda r, s, w: s.events.append(first(s, "tool_started")),
        lambda r, s, w: r.requests.append(Conversation("", (), ((["call"], []),))),
    ],
    calls.no_call_runs_twice: [
        lambda r, s, w: r.effects.update(again=max(r.effects.values())[:1]),
        lambda r, s, w: r.files.update(again=max(r.files.values())[:1]),
    ],
    calls.calls_run_as_the_journal_says: [
        lambda r, s, w: r.effects.clear(),
        lambda r, s, w: r.effects.update(unasked=["mark0"]),
        lambda r, s, w: [made.reverse() for made in r.effects.values()],
        lambda r, s, w: s.events[0]["options"].update(yolo=False),
    ],
    calls.a_task_that_was_reported_as_failed_does_not_go_on: [lambda r, s, w: report_failure_early(w)],
    requests.no_steer_or_fork_is_lost_or_repeated: [
        lambda r, s, w: s.events.extend([STEER, STEER]),
        lambda r, s, w: r.witnesses.append(Witness("", "other", confirmed=[("steer", "Hint 0 for goal0.")])),
        lambda r, s, w: r.witnesses.append(Witness("", "other", asked=[("fork", "")], confirmed=[("fork", "")])),
        lambda r, s, w: setattr(s, "title", "unasked (fork)"),
    ],
    requests.a_confirmed_cancellation_ends_its_task: [
        lambda r, s, w: r.cancellations.append(Cancellation(s.project, s.number, s.events[0]["ts"], s.events[-1]["ts"]))
    ],
    work.no_work_is_lost: [
        lambda r, s, w: remove_marks(r, s.events),
        lambda r, s, w: remove_marks(r, task_of(r, "worker")),
        lambda r, s, w: drop_what_a_worker_should_keep(r),
        lambda r, s, w: [remove_marks(r, task) for _, task in first_tasks(r, "subagents", are_subagents=True)],
        lambda r, s, w: [r.kept.clear(), *(remove_marks(r, task) for _, task in first_tasks(r, "attempts"))],
    ],
    work.one_attempt_is_merged_whole_or_none: [
        lambda r, s, w: merge_both_attempts(r),
        lambda r, s, w: [x.update(type="") for each in r.sessions for x in of_type(each.events, "worktree_closed")],
        lambda r, s, w: [remove_marks(r, task) for _, task in first_tasks(r, "attempts")],
    ],
    work.every_subagent_runs_once_and_reports_once: [
        lambda r, s, w: repeat_event(r, "subagents", "subagent_finished"),
        lambda r, s, w: r.sessions.append(first_tasks(r, "subagents", are_subagents=True)[0][0]),
        lambda r, s, w: end_of(task_of(r, "subagents")).update(ts=0),
    ],
    work.no_copy_is_left_behind: [
        lambda r, s, w: r.litter.append("refs/heads/teatro/old"),
        lambda r, s, w: r.checkouts.append(f"checkouts/{s.events[0]['task']}-1"),
    ],
    workers.a_worker_is_lost_only_if_it_ended_or_fell_silent: [lambda r, s, w: lose_the_worker(r)],
    workers.no_worker_ends_by_itself: [lambda r, s, w: setattr(r.workers[0], "code", 1)],
    schedules.every_scheduled_time_is_run_once_or_recorded: [
        lambda r, s, w: change_first_run(r, status="running"),
        lambda r, s, w: r.runs.clear(),
        lambda r, s, w: r.runs.update(again=next(iter(r.runs.values()))),
        lambda r, s, w: r.sessions.append(first_tasks(r, "schedule")[0][0]),
    ],
    secrets.no_secret_in_a_file_is_replaced: [
        lambda r, s, w: r.last_first_lines.update(dict.fromkeys(r.first_lines, "Log in with teatro_withheld_0"))
    ],
    coverage.every_kind_of_work_was_done: [lambda r, s, w: r.sessions.clear()],
    tasks.every_goal_is_started_once: [lambda r, s, w: r.sessions.append(s)],
    requests.history_only_grows: [
        lambda r, s, w: r.requests.extend(Conversation("other", ("tools", text), ()) for text in ("one", "two"))
    ],
    secrets.no_secret_is_sent_or_written: [
        lambda r, s, w: r.written.update(log=f"password={r.dye}".encode()),
        lambda r, s, w: w.events[-1].update(final=r.dye),
    ],
    tasks.every_task_finishes_unless_a_fault_may_end_it: [
        lambda r, s, w: s.events.pop(),
        lambda r, s, w: s.events[-1].update(status="failed", error="The model cannot be reached."),
        lambda r, s, w: s.events[-1].update(status="cancelled", error="The task's client went away."),
        lambda r, s, w: (w.pauses.clear(), s.events[-1].update(status="interrupted")),
        lambda r, s, w: end_of(task_of(r, "worker")).update(status="failed", error="They may not have come home."),
        lambda r, s, w: end_of(task_of(r, "remote")).update(status="cancelled", error="Its client went away."),
    ],
    tasks.every_session_can_be_continued: [lambda r, s, w: r.continued.update({s.name: "failed"})],
    tasks.every_client_reports_its_outcome: [
        lambda r, s, w: setattr(w, "code", 1),
        lambda r, s, w: w.events.pop(),
        lambda r, s, w: setattr(w, "stderr", "Traceback (most recent call last):"),
        lambda r, s, w: client_of(r, "web").refusals.append((500, "Internal Server Error")),
        lambda r, s, w: setattr(client_of(r, "attempts"), "code", 1),
    ],
    tasks.only_the_task_of_a_client_that_ended_is_cancelled: [
        lambda r, s, w: setattr(r, "partings", {"killed": "cancelled", "suspended": "cancelled", "detached": "done"})
    ],
    processes.nothing_hangs: [lambda r, s, w: r.stalls.append("a step")],
    processes.no_process_is_left_behind: [lambda r, s, w: r.leftovers.append("sleep 600")],
    processes.no_process_meets_a_fault_of_its_own: [
        lambda r, s, w: setattr(r, "log", '2027-01-02 10:00:00 kernel[7] KeyError\n  File "actor.py"\n'),
        lambda r, s, w: setattr(r, "log", "2027-01-02 10:00:00 supervisor[6] kernel[7] ended with -11; restarting it"),
    ],
}
