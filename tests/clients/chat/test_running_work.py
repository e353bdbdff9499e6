"""Each command waits on a named pipe for its next step."""

import os

from tests.clients.chat.steps import IDLE, PROMPT, said
from tests.support.model import Reply, bash, call
from tests.support.samples import github_token
from tests.support.stage import eventually, processes_with


def test_a_command_is_followed_sent_to_the_background_and_wakes_the_model(chat, tmux, stage, model):
    token, step = github_token(), stage.project / "step"
    os.mkfifo(step)
    (stage.project / "build").write_text(
        f"seq -f 'unit %g' 60; printf {token[:20]}; cat step; echo {token[20:]} used\n"
    )
    model.play(bash("sh build; cat step; echo finished; exit 3"), "Meanwhile.")
    terminal = chat("teatro chat --yolo go")
    assert "unit 55" not in terminal.await_text("│ unit 60")
    terminal.press("C-o")
    terminal.await_that(lambda _: "following" in terminal.screen and "unit 40" in terminal.screen)
    assert token[:8] not in terminal.screen
    step.write_text("")
    terminal.await_text("[REDACTED] used")
    terminal.press("Home")
    terminal.await_that(lambda _: "unit 1\n" in terminal.screen and "End follows" in terminal.screen)
    terminal.press("q")
    terminal.await_text("sends it to the background")
    terminal.press("C-b")
    text = terminal.await_that(lambda text: "Meanwhile." in text and IDLE in text)
    assert "as job 1" in text and "· 1 job" in text and "✗" not in text
    terminal.send("/jobs")
    assert "│ [REDACTED] used" in terminal.await_text("/jobs stop NUMBER")

    model.play("It failed.")
    step.write_text("")
    text = terminal.await_text("It failed.")
    assert "Job 1 ended with exit code 3: sh build" in text and "· 1 job" not in terminal.screen
    assert "finished\n[Job 1 ended with exit code 3]" in said(model.requests[-1])
    assert token[:8] not in text and token[-8:] not in text
    assert f"{PROMPT} Job 1" not in text
    terminal.await_text(IDLE)
    terminal.send("/rewind")
    assert "Job 1" not in terminal.await_text("1. go").rpartition("Rewind to before")[2]


def test_a_failure_shows_its_last_lines_and_an_interrupted_command_says_so(chat, model):
    marker = f"602.{os.getpid()}"
    model.play(bash("seq -f 'unit %g' 9; exit 2"), bash(f"sleep {marker}"))
    terminal = chat("teatro chat --yolo go")
    eventually(lambda: processes_with(marker))
    terminal.press("Escape")
    text = terminal.await_text("✗ bash: The task ended while it ran.")
    assert "│ unit 6\n  │ unit 7\n  │ unit 8\n✗ bash: [Exit code 2] unit 9" in text and "unit 5" not in text


def test_leaving_says_what_it_would_stop(chat, stage, model, gate):
    marker = f"600.{os.getpid()}"
    start = ("bash", {"command": f"sleep {marker}", "background": True})
    helping = call("subagent_research", query="find the cart", background=True)

    def first_move(request):
        return Reply("a b", pieces=2, gate=gate) if "find the cart" in said(request) else Reply(calls=[start, start])

    model.play(first_move, helping, "Started.")
    terminal = chat("teatro chat --yolo go")
    terminal.await_text("2 jobs · 1 subagent")
    terminal.send("/agents")
    text = terminal.await_text("The model can call")
    assert "in the background, session 2)" in text and "subagent_general" in text
    terminal.send("/jobs stop 2")
    terminal.await_text("Job 2 was stopped")
    terminal.send("/exit")
    terminal.await_text(f"/exit would stop the task, 1 subagent and job 1 (sleep {marker}). Go on?")
    terminal.press("Escape")
    terminal.await_gone("Go on?")
    terminal.send("/clear")
    terminal.await_text("/clear would stop")
    assert processes_with(marker)
    terminal.send("yes")
    eventually(lambda: not processes_with(marker))


def test_stop_ends_the_task_and_the_jobs_of_earlier_ones(chat, model):
    marker = f"601.{os.getpid()}"
    model.play(call("bash", command=f"sleep {marker}", background=True), "Started.")
    terminal = chat("teatro chat --yolo go")
    terminal.await_that(lambda text: "Started." in text and IDLE in text)
    model.play(bash(f"sleep {marker}1"))
    terminal.send("go on")
    eventually(lambda: processes_with(f"{marker}1"))
    terminal.send("/stop")
    terminal.await_that(lambda text: "Job 1 was stopped" in text and IDLE in terminal.screen)
    eventually(lambda: not processes_with(marker))
    terminal.send("/stop")
    terminal.await_text("Nothing is running.")
    assert len(model.requests) == 1


def test_the_command_shows_the_latest_lines_on_a_terminal_and_erases_them(tmux, stage, model):
    os.mkfifo(stage.project / "step")
    token = github_token()
    (stage.project / "build").write_text(
        f"seq -f 'unit %g' 60; printf '{token[:20]}\\033[1m'; cat step\n"
        f"printf '{token[20:]} \\033]0;taken\\007\\033[2J\\033[?1049hused\\n'; cat step; seq 99\n"
    )
    model.play(bash("sh build"), "Built.")
    terminal = tmux.open("teatro --yolo go")
    text = terminal.await_text("unit 60")
    assert "unit 55" not in text and token[:8] not in text
    (stage.project / "step").write_text("")
    assert "unit 60" in terminal.await_text("[REDACTED] used")
    assert terminal.variable("pane_title") != "taken" and terminal.variable("alternate_on") == "0"
    (stage.project / "step").write_text("")
    assert "unit 60" not in terminal.await_text("Built.")
