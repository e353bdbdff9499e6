"""A session of thousands of events opens from its snapshot, shows its latest tasks, and is found by its words."""

import contextlib
import json
import sqlite3

from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.store import snapshot
from teatro_actors.kernel.store.journal import FILE_NAME, Journal
from teatro_core.messages import events as e
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from tests.support.model import Reply, call
from tests.support.terminal import Tmux


def lengthen(stage, tasks):
    """Each task has some 520 events, and is compacted on the way."""
    (stage.project / "notes.txt").write_text("a line of the notes\n" * 300)
    chatter = Reply(calls=[("plan", {"goal": f"Aim {n}", "phases": []}) for n in range(25)])
    with stage.client() as client:
        for number in range(tasks):
            moves = iter([*[chatter] * 10, call("read_file", path="notes.txt"), f"Answer {number}."])
            stage.model.play(lambda request, moves=moves: "So far." if request.wants_summary else next(moves))
            assert client.run(f"Part {number}", session="long", context_window=16_000).status == "done"
            if not number:
                client.set_goal("Ship the zeppelin", "long")
    return Home(str(stage.home)).project_store(str(stage.project))


def snapshots_in(store):
    with contextlib.closing(sqlite3.connect(f"{store}/{FILE_NAME}")) as database:
        return dict(database.execute("SELECT session, seq FROM snapshots"))


def test_a_snapshot_equals_the_fold_and_goes_with_its_session(stage):
    store = lengthen(stage, 3)
    with stage.client() as client:
        events = list(client.attach("long", follow=False))
        tasks = [event.task for event in events if isinstance(event, e.TaskStarted)]
        whole, early = client.fork("long").id, client.fork("long", before_task=tasks[1]).id
    assert any(isinstance(event, e.HistoryCompacted) for event in events)
    kept = snapshots_in(store)
    assert kept.keys() == {1, whole} and early not in kept and snapshot.EVERY <= kept[1] < len(events)

    state = State()
    for event in events[: kept[1]]:
        state = fold(state, event)
    with contextlib.closing(Journal(store)) as journal:
        assert snapshot.load(journal, 1, startup.fingerprint()) == state
        assert snapshot.load(journal, 1, "other code") == State()
        journal.keep_snapshot(whole, kept[1], startup.fingerprint(), b"damaged")

    stage.model.play("Went on.")
    for session in (1, whole):
        stage.run("--resume", session, "--context-window", 16_000, "Go on")
    from_snapshot, from_events = stage.model.requests
    assert from_snapshot.body == from_events.body
    stage.run("sessions", "delete", 1)
    assert snapshots_in(store).keys() == {whole}


def test_only_the_latest_tasks_are_shown_unless_all_are_asked_for(stage):
    lengthen(stage, 5)
    latest, whole = stage.run("sessions", "show"), stage.run("sessions", "show", "--all")
    assert "Answer 4." in latest.stdout and "Part 0" not in latest.stdout.partition("\n")[2]
    assert whole.stdout.endswith(latest.stdout.partition("\n")[2]) and "Answer 0." in whole.stdout
    shown = json.loads(stage.run("sessions", "show", "--json").stdout)
    first = shown["events"][0]
    assert (first["type"], first["seq"]) == ("task_started", shown["earlierEvents"] + 1)
    assert f"{shown['earlierEvents']:,} events are left out" in latest.stderr and not whole.stderr

    with Tmux(stage) as tmux:
        chat = tmux.open("teatro chat --continue")
        text = chat.await_text("Answer 4.")
        assert "teatro sessions show --all 1" in text and "Answer 0." not in text
        chat.send("/goal")
        chat.await_text("Goal: Ship the zeppelin")


def test_a_search_covers_titles_messages_and_answers(stage):
    stage.model.play("The STRASSE is closed.")
    stage.run("--title", "Traffic", "Why is the bus late?")
    stage.model.play("It is 100% fine.")
    stage.run("Check the bus")
    stage.run("sessions", "fork", 1)

    def found(words):
        return sorted(each["id"] for each in stage.json("sessions", "list", "--search", words))

    assert [found(words) for words in ("bus", "traffic straße LATE", "%", "late fine")] == [[1, 2, 3], [1, 3], [2], []]
    assert "up to 20 words" in stage.run("sessions", "list", "--search", " ".join(map(str, range(21))), expect=3).stderr
