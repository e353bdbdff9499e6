"""Esc twice, the picker of sessions, the user's status line and the chat's first lines."""

import json

from tests.clients.chat.steps import IDLE, said
from tests.support.model import bash


def finish(terminal, model, message, *replies):
    model.play(*replies)
    terminal.send(message)
    terminal.await_that(lambda text: replies[-1] in text and IDLE in terminal.screen)


def test_escape_twice_rewinds_and_a_bare_resume_finds_the_abandoned_branch(chat, tmux, stage, model):
    terminal, notes = chat("teatro chat --yolo"), stage.project / "notes"
    finish(terminal, model, "first wish", bash("echo 1 > notes"), "One is written.")
    finish(terminal, model, "second wish", bash("echo 2 > notes"), "Two is written.")
    terminal.press("Escape")
    terminal.await_text("Esc again goes back")
    terminal.press("Escape")
    terminal.await_text("Rewind to before which message?")
    terminal.send("second")
    terminal.await_text("Restore what?")
    terminal.send("and the files")
    terminal.await_text("/resume 1 has what came after")
    assert notes.read_text() == "1\n"
    finish(terminal, model, " again", "Heard again.")
    assert "second wish again" in said(model.requests[-1])
    assert "Two is written." not in str(model.requests[-1]["messages"])

    other = tmux.open("teatro --resume")
    assert "Heard again." not in other.await_text("session 1, done")
    other.send("session 1,")
    other.await_text("Two is written.")


def test_the_users_status_line_follows_the_chat_and_stays_text(own_tmux, own_stage, model):
    line = r"""cat > facts; printf '\033[31mown\033]0;title\007 %s\nsecond\n' "$(grep -o '"mode":"[a-z]*' facts)" """
    own_stage.run("config", "set", "cli.statusLine", line)
    own_stage.run("config", "set", "limits.dailyTokens", "5000")
    (own_stage.project / ".teatro").mkdir()
    (own_stage.project / ".teatro/config.json").write_text(json.dumps({"cli": {"statusLine": "touch theirs"}}))
    own_stage.run("config", "set", "update.url", url := f"{model.url}/release")
    (own_stage.home / "cache").mkdir(exist_ok=True)
    (own_stage.home / "cache/update.json").write_text(json.dumps({"url": url, "newer": "99.0"}))
    terminal = own_tmux.open("teatro chat --trust")
    text = terminal.await_that(lambda text: 'own "mode":"agent' in text and "Left today: 5,000 of 5,000" in text)
    assert "Teatro 99.0 is out" in text and "second" not in text
    terminal.send("/plan")
    terminal.await_text('own "mode":"plan')
    assert json.loads((own_stage.project / "facts").read_text())["model"]["display_name"] == "scripted"
    assert not (own_stage.project / "theirs").exists()
