"""Keys that change what the chat does."""

import asyncio

from teatro.chat import menu
from teatro.conversation.frontend import Option
from tests.clients.chat.steps import IDLE, PROMPT, said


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
