"""Several terminals on one session, and sessions that talk to each other."""

import functools
import signal

from teatro_core.messages.requests import ListLive
from tests.clients.chat.steps import IDLE, PROMPT, choose, numbered, numbers_in, said, transcript_of
from tests.support.model import Reply, bash
from tests.support.stage import eventually
from tests.support.terminal import Tmux


def test_a_late_terminal_and_a_stopped_one_show_the_same_as_the_first(chat, stage, model, gate):
    model.play(Reply(numbered(300), [("bash", {"command": "touch made"})], pieces=3000, gate=gate), "All done.")
    first = chat("teatro chat go")
    first.await_text("Paragraph 0140")
    late, stopped = chat("teatro attach 1"), chat("sh -c 'teatro attach 1; true'")
    first.await_text("with 2 others")
    [process] = stopped.program.children()
    process.send_signal(signal.SIGSTOP)
    try:
        gate.set()
        first.await_text("Allow?")
        choose(late, "Allow?", "y")
        first.await_text("All done.")
        assert "Allow?" not in first.await_text(IDLE)
        model.play("And again.")
        late.send("once more")
        first.await_text("And again.")
    finally:
        process.send_signal(signal.SIGCONT)
    for terminal in (late, stopped):
        terminal.await_text("And again.")
    assert transcript_of(first) == transcript_of(late) == transcript_of(stopped)
    assert numbers_in(first.text) == list(range(300))
    assert (stage.project / "made").exists()


def test_an_approval_outlives_a_detached_chat(chat, stage, model):
    model.play(bash("touch made"), "All done.")
    stage.run("--detach", "go")
    first = chat("teatro attach")
    first.await_text("Allow?")
    first.press("C-d")
    first.await_shell()
    second = chat("teatro attach")
    choose(second, "Allow?", "yes")
    second.await_text("All done.")
    assert (stage.project / "made").exists()


def test_detaching_leaves_the_task_running(chat, stage, model, gate):
    model.play(Reply("one two", pieces=2, gate=gate))
    terminal = chat("teatro chat go")
    terminal.await_text("Enter steers")
    terminal.send("/detach")
    assert "teatro attach 1" in terminal.await_shell()
    gate.set()
    events = stage.events(1)
    assert events[-1]["status"] == "done" and "task_detached" in [event["type"] for event in events]


def test_the_chat_goes_on_after_teatro_was_stopped(own_stage, model):
    with Tmux(own_stage) as tmux:
        terminal = tmux.open("teatro chat first")
        terminal.await_text("Done.")
        terminal.await_text(IDLE)
        own_stage.run("daemon", "stop", "--all")
        terminal.send("second")
        terminal.await_text("Done.", times=2)
    assert [message["role"] for message in model.requests[1]["messages"][1:]] == ["user", "assistant", "user"]


def test_work_reaches_a_chat_that_has_had_no_message(chat, stage, model):
    other = stage.project.parent / "untouched"
    (other / ".git").mkdir(parents=True)
    receiver, sender = chat(cwd=other), chat()
    with stage.client() as client:
        listing = functools.partial(client.operations.connection.request, "kernel", ListLive())
        eventually(lambda: str(other) in client.complete(listing()).new_chats.values())
        sender.send("/ask untouched why?")
        sender.await_text("A chat that has had no message")
        sender.press("C-u")
        model.play("Taken.")
        sender.send("/send untouched begin")
        sender.await_text("Handed to untouched#new")
        assert f"{PROMPT} Work from project:\n  begin" in receiver.await_text("Taken.")
        assert str(other) not in client.complete(listing()).new_chats.values()
    assert len(model.requests) == 1


def test_work_and_questions_go_to_another_session_under_its_own_rules(chat, stage, model):
    other = stage.project.parent / "backend"
    (other / ".git").mkdir(parents=True)
    receiver = chat("teatro chat hello", cwd=other)
    receiver.await_text("Done.")
    sender = chat("teatro --yolo")
    model.play(bash("touch made"), "Refused, then.")
    sender.send("/send backend make a file")
    choose(receiver, "Allow?", "no")
    assert f"{PROMPT} Work from project:\n  make a file" in receiver.await_text("Refused, then.")
    assert not (other / "made").exists()

    model.play("Port 8080.")
    sender.send("/ask backend which port?")
    sender.await_text("Port 8080.")
    model.play("Noted.")
    sender.send("use it")
    sender.await_text("Noted.")
    assert "Port 8080." in said(model.requests[0])
    sender.send("/send nowhere this")
    sender.await_text("No session called nowhere")
