"""A short chaos run, with each kind of fault once. What it recorded is then doctored, to show that each check bites."""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from tests.chaos import checks
from tests.chaos.__main__ import NO_DISK
from tests.chaos.record import Conversation, Witness


def finished(record):
    """A session whose last task is done and made a mark, with the client that saw it through."""
    for session in record.sessions:
        for witness in record.witnesses:
            is_whole = witness.session == session.name and witness.journaled == session.tasks[-1]
            if is_whole and witness.goal and witness.code == 0 and marks(session):
                return session, witness
    raise AssertionError("no task was seen through")


def marks(session):
    return [event for event in session.tasks[-1] if event.get("content", "").startswith("marked")]


def first(session, kind):
    return next(event for event in session.tasks[-1] if event["type"] == kind)


def report_failure_early(witness):
    witness.events[1:] = [{**witness.events[-1], "seq": 0, "status": "failed"}]


STEER = {"type": "input_queued", "text": "Hint 0 for goal0. Use it"}
DELTA = {"type": "assistant_content_delta", "attempt": "again", "offset": 0, "text": "ab"}
# Each takes the record, the finished session and its client.
DOCTORINGS = {
    checks.no_event_that_a_client_saw_is_lost_or_repeated: [
        lambda r, s, w: s.events.pop(),
        lambda r, s, w: w.events.append(w.events[-1]),
        lambda r, s, w: first(s, "tool_result").update(content="other"),
    ],
    checks.streamed_text_has_no_gap_or_repeat: [
        lambda r, s, w: w.events.extend([DELTA, DELTA]),
        lambda r, s, w: w.events.extend([DELTA, {**DELTA, "offset": 3}]),
    ],
    checks.sequence_numbers_have_no_gap: [lambda r, s, w: s.events.pop(1)],
    checks.every_session_opens_whole: [
        lambda r, s, w: s.replayed.pop(),
        lambda r, s, w: r.databases.update(journal="page 2 is never used"),
    ],
    checks.every_call_has_exactly_one_result: [
        lambda r, s, w: s.events.remove(first(s, "tool_result")),
        lambda r, s, w: s.events.append(first(s, "tool_result")),
        lambda r, s, w: s.events.append(first(s, "tool_started")),
        lambda r, s, w: r.requests.append(Conversation("", (), ((["call"], []),))),
    ],
    checks.no_call_runs_twice: [lambda r, s, w: r.effects.update(again=max(r.effects.values())[:1])],
    checks.calls_run_as_the_journal_says: [
        lambda r, s, w: r.effects.clear(),
        lambda r, s, w: r.effects.update(unasked=["mark0"]),
        lambda r, s, w: [made.reverse() for made in r.effects.values()],
        lambda r, s, w: [x.update(approved=False, options={"yolo": False}) for x in s.events],
    ],
    checks.a_task_that_was_reported_as_failed_does_not_go_on: [lambda r, s, w: report_failure_early(w)],
    checks.no_steer_or_fork_is_lost_or_repeated: [
        lambda r, s, w: s.events.extend([STEER, STEER]),
        lambda r, s, w: r.witnesses.append(Witness("", "other", confirmed=[("steer", "Hint 0 for goal0.")])),
        lambda r, s, w: r.witnesses.append(Witness("", "other", asked=[("fork", "")], confirmed=[("fork", "")])),
        lambda r, s, w: setattr(s, "title", "unasked (fork)"),
    ],
    checks.history_only_grows: [
        lambda r, s, w: r.requests.extend(Conversation("other", ("tools", text), ()) for text in ("one", "two"))
    ],
    checks.no_secret_is_sent_or_written: [
        lambda r, s, w: r.written.update(log=f"password={r.dye}".encode()),
        lambda r, s, w: w.events[-1].update(final=r.dye),
    ],
    checks.every_task_finishes_unless_a_fault_may_end_it: [
        lambda r, s, w: s.events.pop(),
        lambda r, s, w: s.events[-1].update(status="failed", error="The model cannot be reached."),
        lambda r, s, w: s.events[-1].update(status="cancelled", error="The task's client went away."),
        lambda r, s, w: (w.pauses.clear(), s.events[-1].update(status="interrupted")),
    ],
    checks.every_session_can_be_continued: [lambda r, s, w: r.continued.update({s.name: "failed"})],
    checks.every_client_reports_its_outcome: [
        lambda r, s, w: setattr(w, "code", 1),
        lambda r, s, w: w.events.pop(),
        lambda r, s, w: setattr(w, "stderr", "Traceback (most recent call last):"),
        lambda r, s, w: s.events.append(first(s, "user_message")),
    ],
    checks.only_the_task_of_a_client_that_ended_is_cancelled: [
        lambda r, s, w: r.partings.update(suspended="cancelled")
    ],
    checks.nothing_hangs: [lambda r, s, w: r.stalls.append("a step")],
    checks.no_process_is_left_behind: [lambda r, s, w: r.leftovers.append("sleep 600")],
    checks.no_process_meets_a_fault_of_its_own: [
        lambda r, s, w: setattr(r, "log", '2027-01-02 10:00:00 kernel[7] KeyError\n  File "actor.py"\n'),
        lambda r, s, w: setattr(r, "log", "2027-01-02 10:00:00 supervisor[6] kernel[7] ended with -11; restarting it"),
    ],
}


@pytest.mark.skipif(sys.platform != "linux", reason="the chaos run keeps hold of its processes as only Linux can")
def test_every_guarantee_holds_through_a_short_storm_and_every_check_can_fail(tmp_path):
    command = [sys.executable, "-m", "tests.chaos", "--faults", "30", "--steps", "3", "--record", tmp_path / "record"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    if NO_DISK in run.stdout:
        warnings.warn(NO_DISK, stacklevel=1)
    stored = pickle.loads((tmp_path / "record").read_bytes()).sessions
    assert any("[REDACTED:" in event.get("content", "") for session in stored for event in session.events)
    assert DOCTORINGS.keys() == set(checks.CHECKS)
    for check, doctorings in DOCTORINGS.items():
        for number, doctor in enumerate(doctorings):
            record = pickle.loads((tmp_path / "record").read_bytes())
            doctor(record, *finished(record))
            assert list(check(record)), f"{check.__name__} passes doctoring {number}"
