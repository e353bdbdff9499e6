import asyncio
import inspect
import subprocess
import sys
import threading

import pytest

import teatro
from teatro import events
from teatro.sdk import feed
from teatro_core.messages import requests
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import stop_all, supervisor_pid
from tests.support.model import Reply, bash, call
from tests.support.stage import eventually


def first(session, kind):
    return next(event for event in session if isinstance(event, kind))


def test_a_script_runs_a_task_in_one_line(stage):
    script = "import teatro; print(teatro.run('say hi').final)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=stage.project, env=stage.env, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("Done.\n", "")


def test_errors_are_typed(stage):
    with stage.client() as client:
        with pytest.raises(teatro.NotFoundError):
            client.attach(7)
        with pytest.raises(teatro.UsageError):
            client.run("  ")
        with pytest.raises(TypeError, match="yollo"):
            client.run("say hi", yollo=True)


def test_an_approval_is_state_that_a_later_client_sees_and_the_first_answer_wins(stage, model):
    model.play(call("write_file", path="a.txt", content="new\n"), "Done.")
    with stage.client() as owner, stage.client() as visitor:
        session = owner.start("write it")
        asked = first(session, events.DecisionRequired)
        assert "+new" in asked.diff
        visit = visitor.attach(session.id)
        assert visit.pending == [asked]
        visit.deny(asked, "use b.txt")
        session.approve(asked)
        assert session.result().status == "done"
        assert session.pending == []
    assert not (stage.project / "a.txt").exists()
    assert "use b.txt" in model.requests[1].results[0]


def test_always_lasts_while_the_session_has_a_client(stage, model):
    model.play(lambda _: call("write_file", path=f"{len(model.requests)}.txt", content="x"), "Done.")
    with stage.client() as client:
        session = client.start("write it")
        session.approve(first(session, events.DecisionRequired), always=True)
        session.result()
        assert client.run("write it again", rejoin=True).status == "done"
    with stage.client() as client:
        assert client.run("write it once more", rejoin=True).status == "blocked"


def test_a_file_that_changes_while_its_diff_awaits_approval_is_left_alone(stage, model):
    (stage.project / "a.txt").write_text("one\ntwo\n")
    model.play(call("edit_file", path="a.txt", edits=[{"find": "one", "replace": "1", "all": True}]), "Done.")
    with stage.client() as client:
        session = client.start("edit it")
        asked = first(session, events.DecisionRequired)
        (stage.project / "a.txt").write_text("one\none\n")
        session.approve(asked)
        session.result()
    assert (stage.project / "a.txt").read_text() == "one\none\n"


def test_a_question_is_answered_and_a_task_is_steered(stage, model):
    model.play(call("message", type="ask", text="Which?", options=["a", "b"]), "Done.")
    with stage.client() as client:
        session = client.start("ask me")
        question = first(session, events.AskUser)
        session.steer("and be quick")
        model.play("Done.")
        session.answer(question, "b")
        assert session.result().final == "Done."
    assert [m["content"] for m in model.requests[0]["messages"][-2:]] == ["b", "and be quick"]


def test_exports_last_across_the_tasks_of_a_live_session(stage, model):
    with stage.client() as client:
        model.play(bash("export SHADE=dark"), "Done.")
        client.start("set it", yolo=True).result()
        model.play(bash("echo $SHADE"), "Done.")
        client.start("show it", yolo=True, rejoin=True).result()
    assert model.requests[-1].results[-1] == "dark\n"


def test_a_client_that_does_not_read_stalls_nothing_and_then_misses_nothing(stage, model, monkeypatch):
    monkeypatch.setattr(feed, "MAX_QUEUE_LENGTH", 50)
    model.play(*[Reply(calls=[("message", {"type": "info", "text": "x" * 2000})] * 400)] * 3, "Done.")
    with stage.client() as slow, stage.client() as other:
        session = slow.start("talk a lot", context_window=10**7, compact="max")
        eventually(lambda: other.find().status == "done")
        seen = [event for event in session if isinstance(event, events.Journaled)]
        assert seen == list(other.attach(follow=False))
    assert len(seen) > 2400


def test_one_async_client_runs_many_tasks_at_once(stage, model):
    everyone = threading.Barrier(8, timeout=60)
    model.play(bash("touch made"), lambda request: (everyone.wait(), request["messages"][1]["content"][-6:])[1])

    async def one(client, number):
        session = await client.start(f"task {number}")
        async for event in session:
            if isinstance(event, events.DecisionRequired):
                await session.approve(event)
        return (await session.result()).final

    async def main():
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            return await asyncio.gather(*(one(client, number) for number in range(8))), await client.sessions()

    finals, sessions = asyncio.run(main())
    assert finals == [f"task {number}" for number in range(8)]
    assert len(sessions) == 8


@pytest.mark.parametrize(("blocking", "mirror"), [("Client", "AsyncClient"), ("Session", "AsyncSession")])
def test_the_async_api_has_every_method_with_the_same_parameters(blocking, mirror):
    def methods(name):
        members = inspect.getmembers(getattr(teatro, name), inspect.isfunction)
        # An event loop has its own way to wait for descriptors, which is all that `poll` adds.
        public = {name: method for name, method in members if not name.startswith("_") and name != "poll"}
        return {name: list(map(str, inspect.signature(method).parameters.values())) for name, method in public.items()}

    assert methods(mirror) == methods(blocking)


def test_a_client_that_attaches_in_the_middle_of_a_task_follows_it_to_its_end(stage, model):
    model.play(call("write_file", path="a.txt", content="new\n"), "Done.")
    with stage.client() as owner, stage.client() as visitor:
        session = owner.start("write it")
        asked = first(session, events.DecisionRequired)
        visit = visitor.attach(session.id, after=asked.seq)
        assert visit.pending == [asked]
        visit.approve(asked)
        rest = [event for event in visit if isinstance(event, events.Journaled)]
    assert (rest[0].seq, rest[-1].final) == (asked.seq + 1, "Done.")


def test_a_result_is_that_of_its_own_task_whatever_ran_in_the_session_since(stage, model):
    model.play(lambda request: request["messages"][-1]["content"].rpartition("\n")[2])
    with stage.client() as client, stage.client() as other:
        session = client.start("the first")
        eventually(lambda: other.find().status == "done")
        other.run("the second", rejoin=True)
        client.sessions()  # which takes in the events of both
        assert session.result().final == "the first"


def test_a_request_that_is_sent_again_acts_once(stage, model):
    model.play(call("message", type="ask", text="Which?"), "Done.")
    with stage.client() as client:
        session = client.start("ask me")
        first(session, events.AskUser)
        at = {"project": str(stage.project), "session": str(session.id)}
        for _ in range(2):
            client.operations.connection.link.send("redactor", requests.Steer(request=1000, text="be quick", **at))
            client.operations.connection.link.send("kernel", requests.ForkSession(request=1001, **at))
        client.rename(session.id, "Asked")  # its answer comes after those
        session.cancel()
        assert [event.text for event in session if isinstance(event, events.InputQueued)] == ["be quick"]
        assert len(client.sessions()) == 2


def test_a_run_that_is_stopped_with_the_daemon_does_not_start_it_again(own_stage, model):
    model.play(lambda _: (stop_all(Home(str(own_stage.home))), "Too late.")[1])
    with own_stage.client() as client:
        assert client.run("say hi").status == "cancelled"
    eventually(lambda: supervisor_pid(Home(str(own_stage.home))) is None)


@pytest.mark.parametrize(("mode", "status"), [("agent", "done"), ("ask", "failed"), ("plan", "failed")])
def test_a_lone_call_keeps_to_its_mode(stage, mode, status):
    with stage.client() as client:
        assert client.call("bash", {"command": "touch made"}, mode=mode, yolo=True).status == status
    assert (stage.project / "made").exists() == (status == "done")


def test_a_start_that_is_cancelled_after_its_submission_leaves_no_task_running(stage, model):
    model.play(bash("sleep 5"), "Slept.")

    async def give_up():
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            await client.sessions()
            starting = asyncio.create_task(client.start("work", yolo=True))
            await asyncio.sleep(0)  # one turn of the loop sends the task
            starting.cancel()
            return await asyncio.to_thread(ending)

    def ending():
        with stage.client() as other:
            session = other.attach(eventually(other.sessions)[0].id)
            return first(session, events.TaskTerminated)

    assert asyncio.run(give_up()).error == "Cancelled by the user."


def test_a_script_saves_a_checkpoint_and_takes_a_task_back(stage, model):
    model.play(call("write_file", path="a.txt", content="new\n"), "Done.")
    written = stage.project / "a.txt"
    with stage.client() as client:
        saved = client.checkpoint("before")
        client.run("write it", yolo=True)
        assert [each.kind for each in client.checkpoints()] == ["task", "named"]
        with pytest.raises(TypeError, match="dry_run"):
            client.undo(dry_run=True)
        assert not client.undo(saved.id).applied and written.exists()
        assert client.undo().applied and not written.exists()
        assert client.redo().applied and written.read_text() == "new\n"


def test_the_client_loads_no_service_and_no_event_loop_until_it_needs_one():
    script = "import sys; from teatro import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name.startswith(("asyncio", "teatro.services."))] == ["teatro.services.task"]


def test_a_loop_is_followed_to_its_end_and_its_usage_is_counted(stage, model):
    (stage.project / "Makefile").write_text("test:\n\t@test -e made\n")
    model.play("Not yet.", bash("touch made"), "Done.")
    with stage.client() as client:
        result = client.loop("make it", yolo=True).result()
        assert (result.status, result.final) == ("done", "Done.")
        (row,) = client.usage(by="session")
        assert (row.name, row.requests) == (str(result.session_id), 3)
        assert client.cost()["session"].prompt_tokens == result.usage.prompt_tokens


def test_a_wrong_argument_is_refused_before_anything_runs(stage):
    with stage.client() as client:
        with pytest.raises(teatro.UsageError, match="Count by one of day"):
            client.usage(by="week")
        with pytest.raises(TypeError, match="yollo"):
            client.checks(yollo=True)
        with pytest.raises(teatro.UsageError, match="items"):
            client.fanout("look at {}", "one item")


def test_a_diff_is_reviewed(stage, model):
    model.play('{"findings": [{"file": "a.txt", "line": 1, "severity": "high", "title": "Spanish"}]}')
    with stage.client() as client:
        report = client.review(diff="diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+uno\n")
    assert ([finding.title for finding in report.findings], report.reaches("high")) == (["Spanish"], True)
    assert "+uno" in str(model.requests[0]["messages"])


def test_a_schedule_is_added_and_disabled_and_runs_only_with_a_daemon(stage):
    with stage.client() as client:
        assert client.add_schedule("brief", "Sum up.", "@daily") == str(stage.project / ".teatro/schedules/brief.md")
        client.enable_schedule("brief", False)
        assert [(each.name, each.state) for each in client.schedules()] == [("brief", "disabled")]
        with pytest.raises(teatro.NotFoundError, match="No daemon"):
            client.run_schedule("brief")
        assert not client.schedule_runs("brief")
