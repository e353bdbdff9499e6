import contextlib
from datetime import datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.scheduler.record import KEPT_RUNS, FireRecord
from teatro_core.messages.schedules import ReportRun, Run, Timetable
from teatro_lib.cron import times_after

HOUR, DAY = 3600, 86400
DAILY = Timetable(name="brief", cron="0 8 * * *", zone="UTC")
CATCHING_UP = Timetable(name="brief", cron="0 8 * * *", zone="UTC", catch_up=True)
EIGHT = datetime.fromisoformat("2027-03-01T08:00Z").timestamp()
# Each starts two days before the clocks change. Santiago's skip midnight, and Lord Howe's move by half an hour.
CHANGES = [
    ("America/New_York", "2027-03-12"),
    ("America/New_York", "2027-11-05"),
    ("Europe/Berlin", "2027-03-26"),
    ("Europe/Berlin", "2027-10-29"),
    ("America/Santiago", "2027-09-03"),
    ("America/Santiago", "2027-04-02"),
    ("Australia/Lord_Howe", "2027-10-01"),
    ("Australia/Lord_Howe", "2027-04-02"),
]


@pytest.fixture
def record():
    with contextlib.closing(FireRecord("/project", None)) as record:
        yield record


def look(record, timetable, *times):
    """The runs that come due as the clock shows each of `times`. Each ends at once."""
    fired = []
    for now in times:
        record.advance([timetable], now)
        for run in record.due():
            record.update(ReportRun(task=run.task, status="done", result="fine"), now)
            fired.append(run)
    return fired


def history(record):
    return [(run.trigger, run.due, run.status) for run in reversed(record.latest("", KEPT_RUNS))]


def midnight(zone, date):
    start = datetime.fromisoformat(date).replace(tzinfo=ZoneInfo(zone))
    assert start.utcoffset() != (start + timedelta(4)).utcoffset()
    return start


@pytest.mark.parametrize(("zone", "date"), CHANGES)
@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "15 2 * * *", "20 30 2 * * *", "0 8 * * *", "30 23 * * *"])
def test_a_daily_schedule_fires_once_a_day_across_a_change_of_clocks(record, zone, date, cron):
    start = midnight(zone, date)
    timetable, now, end = (
        Timetable(name="brief", cron=cron, zone=zone),
        start.timestamp() - 1,
        (start + timedelta(4)).timestamp(),
    )
    fired = []
    while now < end:
        fired += look(record, timetable, now)
        now = min(record.advance([timetable], now), now + 1500)  # it also looks from within the repeated hour
    days = [datetime.fromtimestamp(run.due, start.tzinfo).date() for run in fired]
    assert days == [(start + timedelta(n)).date() for n in range(4)]
    assert {status for _, _, status in history(record)} == {"done"}


@pytest.mark.parametrize(("zone", "date"), CHANGES[:2])
def test_a_restart_at_any_point_of_a_change_of_clocks_repeats_nothing(tmp_path, zone, date):
    start = midnight(zone, date) + timedelta(2)
    fired = []
    for step in range(10):
        with contextlib.closing(FireRecord("/project", str(tmp_path))) as record:
            timetables = [
                Timetable(name="repeated", cron="30 1 * * *", zone=zone),
                Timetable(name="skipped", cron="30 2 * * *", zone=zone),
            ]
            record.advance(timetables, now := start.timestamp() + step * 1800)
            for run in record.due():
                record.update(ReportRun(task=run.task, status="done"), now)
                fired.append(run.schedule)
    assert fired == ["repeated", "skipped"]


def test_an_hourly_schedule_keeps_to_real_hours_when_the_clocks_go_back():
    start = midnight(*CHANGES[1]).timestamp()
    assert list(islice(times_after("@hourly", CHANGES[1][0], start), 72)) == [start + HOUR * n for n in range(1, 73)]


def test_runs_missed_in_a_long_sleep_are_reported_once_and_not_made_up(record):
    assert look(record, DAILY, EIGHT - 1, EIGHT + 2 * DAY + HOUR, EIGHT + 2 * DAY + 2 * HOUR) == []
    (missed,) = record.latest("", 10)
    assert (missed.status, missed.due) == ("missed", EIGHT)
    assert missed.note.startswith("3 runs, up to 2027-03-03 08:00:00 UTC.")


def test_a_file_that_asks_gets_one_run_for_all_that_it_missed(record):
    back = EIGHT + 2 * DAY + HOUR
    look(record, CATCHING_UP, EIGHT - 1, back, back, back + 1)
    assert history(record) == [("cron", EIGHT, "missed"), ("catch-up", back, "done")]


def test_a_run_that_is_due_anyway_stands_for_the_missed_ones(record):
    look(record, CATCHING_UP, EIGHT - 1, EIGHT + DAY + 30)
    assert history(record) == [("cron", EIGHT, "missed"), ("cron", EIGHT + DAY, "done")]


def test_years_of_missed_seconds_are_not_counted_one_by_one(record):
    fired = look(record, Timetable(name="tick", cron="* * * * * *", zone="UTC"), EIGHT, EIGHT + 3650 * DAY)
    assert [run.due for run in fired] == [EIGHT + 3650 * DAY]
    assert record.latest("", 10)[1].note.startswith("1,000 runs or more.")


@pytest.mark.parametrize("setback", [30, HOUR, 3 * DAY, EIGHT])
def test_a_clock_that_is_set_back_repeats_no_run(record, setback):
    fired = look(record, CATCHING_UP, EIGHT - 1, EIGHT, EIGHT - setback, EIGHT, EIGHT + 1, EIGHT + DAY)
    assert [run.due for run in fired] == [EIGHT, EIGHT + DAY]


def test_a_clock_that_was_years_ahead_does_not_stall_the_schedule(record):
    fired = look(record, DAILY, EIGHT - HOUR, EIGHT + 3650 * DAY + HOUR, EIGHT - 1, EIGHT)
    assert [run.due for run in fired] == [EIGHT]


def test_the_time_while_a_schedule_was_off_or_different_is_not_missed(record):
    look(record, CATCHING_UP, EIGHT - 1)
    record.advance([], EIGHT - 1)
    look(record, CATCHING_UP, EIGHT + HOUR)
    look(record, Timetable(name="brief", cron="30 9 * * *", zone="UTC", catch_up=True), EIGHT + 2 * HOUR)
    assert history(record) == []


def test_a_long_run_has_later_ones_skipped_and_outlasts_their_pruning(record):
    look(record, DAILY, EIGHT - 1, EIGHT)
    for day in range(1, KEPT_RUNS + 20):
        record.advance([DAILY], EIGHT + day * DAY)
    assert [status for _, _, status in history(record)] == ["due"] + ["skipped"] * KEPT_RUNS
    assert record.last_result("brief").due == EIGHT


def test_repeated_requests_change_nothing(record):
    for status in ("done", "running"):
        record.add(Run(task="id", schedule="brief", trigger="manual", due=EIGHT))
        record.update(ReportRun(task="id", status=status, result=status), EIGHT + 1)
    assert record.latest("", 10) == (
        Run(task="id", schedule="brief", trigger="manual", due=EIGHT, status="done", ended=EIGHT + 1, result="done"),
    )


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 59, 61, 1800, HOUR, 3 * DAY, -1, -HOUR, -3 * DAY]), max_size=25), st.booleans())
def test_whatever_the_clock_does_no_time_runs_twice_and_none_piles_up(jumps, catch_up):
    timetable, now, times = (
        Timetable(name="brief", cron="0 * * * *", zone="Europe/Berlin", catch_up=catch_up),
        EIGHT - 1,
        [],
    )
    with contextlib.closing(FireRecord("/project", None)) as record:
        for jump in [0, *jumps]:
            fired = look(record, timetable, now := now + jump)
            assert len(fired) <= 1
            assert all(0 <= now - run.due <= 60 and (catch_up or run.trigger == "cron") for run in fired)
            times += [run.due for run in fired]
        assert len(times) == len(set(times))
        assert "skipped" not in [status for _, _, status in history(record)]
