"""What follows a session to its worker."""

import pytest

from teatro.quality import preflight
from teatro_core.messages.events import CommandOutput, JobEnded
from teatro_lib.sandbox_support import available_mechanism
from tests.support.model import bash
from tests.support.repository import write


def test_a_session_remembers_its_label_until_it_is_brought_home(stage, model):
    model.play(lambda request: "Done." if request["messages"][-1]["role"] == "tool" else bash("echo $HOME"))
    for flags in (["--on", "pair"], ["--continue"], ["--continue", "--on", "Home"], ["--continue"]):
        stage.run(*flags, "--yolo", "look around")
    first, second, *at_home = map(str.strip, model.requests[-1].results)
    assert first == second != str(stage.user_home) and at_home == [str(stage.user_home)] * 2


@pytest.mark.skipif(available_mechanism() != "bubblewrap", reason="auto needs bubblewrap")
def test_a_session_that_goes_on_at_its_worker_says_that_its_level_drops(stage, model):
    model.play("Done.")
    stage.run("--on", "pair", "look around")
    assert "level edits, not auto" in stage.run("--continue", "--approvals", "auto", "go on").stderr


def test_the_checks_of_a_session_run_in_its_copy(stage, model):
    write(stage.project, {"part/Makefile": 'test:\n\ttest -n "$$WHOSE" -a -e ../build/installed\n'})
    model.play(bash("mkdir build; touch build/installed"), "Done.")
    with stage.client() as client:
        session = client.start("install it", on="pair", yolo=True)
        session.result()
        there, here = (preflight(client, {"yolo": True, "beside": beside}) for beside in (session.id, None))
    assert [(check.label, check.ending) for check in there.checks] == [("`make test` in part", "passed")]
    assert [check.ending for check in here.checks] == ["failed"]


def test_a_command_on_a_worker_shows_live_and_is_stopped_as_a_job(stage, model):
    model.play(bash("echo started; sleep 600"), "Done.")
    with stage.client() as client:
        session = client.start("serve", on="pair", yolo=True)
        events = session.events(forever=True)
        assert next(event for event in events if isinstance(event, CommandOutput)).text == "started\n"
        session.move_to_background()
        session.result()
        assert [job.command for job in session.jobs] == ["echo started; sleep 600"]
        session.stop_job(1)
        assert next(event for event in events if isinstance(event, JobEnded)).job.is_stopped


def test_no_worker_can_take_the_label_that_means_none(stage, fleet):
    assert "cannot be a label" in stage.run("worker", fleet.ticket, "--label", "home", expect=3).stderr
