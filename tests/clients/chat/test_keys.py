"""Keys that change what the chat does."""

import asyncio
import base64
import hashlib
import os

import pytest

from teatro.chat import menu
from teatro.conversation.frontend import Option
from tests.clients.chat.steps import IDLE, PROMPT, said
from tests.clients.chat.test_commands import PIXEL
from tests.support.model import bash
from tests.support.stage import eventually, processes_with


def test_a_digit_answers_only_once_the_question_has_been_in_sight():
    async def answer():
        dialog = menu.Dialog("Allow?", [Option("yes", "Yes"), Option("no", "No")], free=True, takes_digit=True)
        dialog.opened += 60  # The digit comes before any wait could be over.
        assert dialog.press_digit("1") and not dialog.touched
        dialog.opened += 60
        dialog.press_enter()
        assert not dialog.answer.done() and not dialog.press_digit("3")
        dialog.opened -= 120
        dialog.press_digit("2")
        return dialog.answer.result()

    assert asyncio.run(answer()) == "no"


def test_new_lines_vi_keys_plan_mode_and_a_shell_line_that_needs_the_terminal(own_tmux, own_stage):
    terminal, model = own_tmux.open("teatro chat --approvals ask"), own_stage.model
    terminal.await_text("of context")
    terminal.press("BTab")
    terminal.await_text("Approvals edits")
    terminal.press("BTab")
    if "Plan mode" not in terminal.await_gone("Approvals edits"):  # This machine has a sandbox, and so `auto`.
        terminal.press("BTab")
    terminal.await_text("Plan mode")
    terminal.send("/vim")
    assert "approvals auto" not in terminal.await_text("Vi keys")
    terminal.send('!printf "Name? "; read name; echo "got $name"; printf "\\033[?1049hhid%s\\033[?1049l" den')
    terminal.await_that(lambda text: text.endswith("Name?"))
    terminal.send("Ada")
    terminal.await_text("goes with your next message")
    terminal.type("wrong one\x1b[13;2utwo\x1b[15;9~\x1b[?1;2c")
    terminal.await_text("  two")
    terminal.press("Escape")
    terminal.await_text("-- NORMAL --")
    terminal.send("ggdw")
    terminal.await_text("Done.")
    assert said(model.requests[0]).endswith("\none\ntwo")
    assert "got Ada" in said(model.requests[0]) and "hidden" not in said(model.requests[0])
    options = next(event["options"] for event in own_stage.events(1) if event["type"] == "task_started")
    assert (options["mode"], options.get("approvals", "ask")) == ("plan", "ask")
    assert f"{PROMPT} {IDLE}" in terminal.await_text(IDLE)


def test_a_steer_carries_attachments_and_comes_back_if_it_was_not_read(chat, stage, model):
    key = [base64.b64encode(hashlib.sha384(bytes([number])).digest()).decode() for number in range(6)]
    edge = "-----{} PRIVATE KEY-----"
    (stage.project / "notes").write_text("\n".join([edge.format("BEGIN"), *key, edge.format("END"), "shown", "beyond"]))
    (stage.project / "src" / "inner").mkdir(parents=True)
    (stage.project / "shot.png").write_bytes(base64.b64decode(PIXEL))
    os.mkfifo(stage.project / "release")
    moves = [bash("cat release; true"), bash("sleep 600.5"), "Over."]
    model.play(lambda _: moves[len(model.requests) - 1])  # A new message would start a plain script again.
    terminal = chat("teatro chat --yolo go")
    eventually(lambda: processes_with("cat release"))
    terminal.send("see @notes#L4-9 @shot.png @src/")
    terminal.await_text("steering: see")
    (stage.project / "release").write_text("free")
    eventually(lambda: processes_with("sleep 600.5"))
    steer = str(said(model.requests[1]))
    assert all(part in steer for part in ("shown", "inner/", PIXEL, "[REDACTED:"))
    assert not any(part in steer for part in (*key, "beyond"))
    terminal.send("never mind @notes")
    terminal.await_text("steering: never")
    terminal.press("Escape")
    assert "before it read" not in terminal.await_text(f"{PROMPT} never mind @notes")
    terminal.press("C-u")
    terminal.send("instead")
    terminal.await_text("Over.")
    assert b"never mind" not in model.requests[2].body


@pytest.mark.parametrize("line", ["teatro", "teatro --yolo", "teatro -c"])
def test_keys_typed_while_the_chat_loads_show_once_and_are_all_sent(tmux, model, line):
    model.play("Over.")
    terminal = tmux.open()
    terminal.type(f"{line}\rbefore ")
    terminal.await_text(f"{PROMPT} before")
    terminal.type("durinX\x7fg 語")
    terminal.await_text(" · agent")
    terminal.send(" after")
    shown = terminal.await_text("Over.")
    assert shown.partition("Teatro")[2].count("before") == 1
    assert ("rejoins no session" in shown.partition("Teatro")[0]) == (line == "teatro -c")
    assert said(model.requests[0]).endswith("before during 語 after")
