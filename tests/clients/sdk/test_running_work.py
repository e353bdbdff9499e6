"""Live output and jobs, through real processes. Each command waits on a named pipe for its next step."""

import os

import pytest

import teatro
from teatro import events as e
from tests.support.model import Reply, bash, call
from tests.support.samples import github_token


def until(events, kind, holds=lambda _: True):
    seen = []
    for event in events:
        seen.append(event)
        if isinstance(event, kind) and holds(event):
            return seen
    raise AssertionError(seen)


def printed(events):
    return "".join(event.text for event in events if isinstance(event, e.CommandOutput))


def test_output_is_live_redacted_and_unjournaled_and_goes_on_in_the_background(stage, model):
    token, step = github_token(), stage.project / "step"
    os.mkfifo(step)
    (stage.project / "halves").write_text(f"{token[:15]}\n{token[15:]}\n")
    (stage.project / "service").mkdir()
    (stage.project / "service/.env").write_text("DB_PASSWORD=x9Kq2vLp4T\n")
    command = (
        "cut -d= -f2 service/.env; echo $((6*7)); head -1 halves | tr -d '\\n'; cat step; tail -1 halves; "
        "echo second; cat step; printf last; exit 3"
    )
    model.play(bash("echo quick"), bash(command), "Later.")
    with stage.client() as client, stage.client() as other:
        session = client.start("go", yolo=True)
        events = session.events(forever=True)
        seen = until(events, e.CommandOutput, lambda piece: "42" in piece.text)
        assert printed(seen) == "[REDACTED]\n42\n"
        step.write_text("")
        seen += until(events, e.CommandOutput, lambda piece: "second" in piece.text)
        assert printed(seen) == "[REDACTED]\n42\n[REDACTED]\nsecond\n"
        late = other.attach(session.id)
        assert printed(until(late, e.CommandOutput, lambda piece: "second" in piece.text)) == printed(seen)

        late.move_to_background()
        until(events, e.TaskTerminated)
        assert "The user sent it to the background" in model.requests[-1].results[-1]
        assert [(job.number, job.command, job.exit_code) for job in session.jobs] == [(1, command, None)]
        with pytest.raises(teatro.NotFoundError, match="not waiting for a command"):
            session.move_to_background()

        step.write_text("")
        ending = until(events, e.JobEnded)
        assert (printed(ending), ending[-1].job.exit_code, ending[-1].job.is_stopped) == ("last", 3, False)
        journal = stage.run("sessions", "export", session.id, "--jsonl").stdout
        assert '"tool_result"' in journal and '"command_output"' not in journal and token[:15] not in journal


def test_a_job_shows_in_the_call_that_waits_for_it_and_a_check_in_its_own(stage, model):
    os.mkfifo(step := stage.project / "step")
    (stage.project / "Makefile").write_text("test:\n\t@echo checking; cat step\n")
    model.play(
        call("bash", command="while cat step; do printf 'one\\nhalf '; done", background=True),
        call("bash", command="", job=1, action="wait"),
        call("write_file", path="a.c", content="int a;\n"),
        "Done.",
    )
    with stage.client() as client:
        session = client.start("go", yolo=True)
        events = session.events(forever=True)
        waiting = until(events, e.ToolStarted, lambda started: started.summary == "job 1: wait")[-1]
        piece = None
        while not (piece and piece.call_id):  # The call reaches the executor a moment after its event.
            step.write_text("")
            piece = until(events, e.CommandOutput)[-1]
        assert (piece.call_id, piece.job) == (waiting.call_id, 1)
        session.move_to_background()
        assert "one\n[Job 1 is running]\n[The user sent it" in until(events, e.ToolResult)[-1].content
        until(events, e.CommandOutput, lambda piece: piece.text == "checking\n" and piece.call_id.startswith("errand"))
        session.cancel()
        assert until(events, e.JobEnded)[-1].job.is_stopped


def test_a_job_is_stopped_and_goes_with_its_executor(stage, model):
    start = ("bash", {"command": "sleep 600", "background": True})
    model.play(Reply(calls=[start, start]), "Started.")
    with stage.client() as client:
        session = client.start("go", yolo=True)
        events = session.events(forever=True)
        until(events, e.TaskTerminated)
        with pytest.raises(teatro.NotFoundError, match="no job 7"):
            session.stop_job(7)
        session.stop_job(1)
        assert until(events, e.JobEnded)[-1].job.is_stopped
        model.play(call("bash", command="true"), "Seen.")
        client.start("and now?", yolo=True, resume=session.id).result()
        assert "The user stopped job 1" in model.requests[-1].results[-1]
        os.kill(stage.pids()["executor"], 9)
        until(events, e.Jobs, lambda listed: not listed.jobs)
