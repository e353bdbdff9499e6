import re

from teatro.chat.summary import summary_rows
from teatro.chat.widgets import labelled_rows
from teatro.render.rows import painted
from teatro_core.messages import events as e
from teatro_core.messages.checkpoints import ChangedFile, ChangedFiles
from teatro_core.messages.model import Usage
from tests.support.model import bash, call


def shown(changed, width=80, status="done", **fields):
    end = e.TaskTerminated(task="a", status=status, **fields)
    return [painted(row, False) for row in summary_rows(end, changed, width)]


def test_a_task_ends_with_what_its_commands_changed_too(stage, tmux):
    (stage.project / "cart.py").write_text("a = 1\nb = 2\n")
    (stage.project / "old.txt").write_text("x\ny\n")
    (stage.project / ".teatro").mkdir()
    (stage.project / ".teatro/config.json").write_text('{"quality": {"test": "test -f new.txt"}}')
    edit = call("edit_file", path="cart.py", edits=[{"find": "b = 2", "replace": "b = 3"}])
    stage.model.play(edit, bash("rm old.txt; seq 3 > new.txt; touch a.pyc"), "Mended.")
    terminal = tmux.open("teatro --yolo --trust")
    terminal.await_text(" · agent")
    terminal.type("\x1b]11;rgb:ffff/ffff/ffff\x1b\\")
    terminal.send("mend it")
    text = terminal.await_text("files changed")
    assert re.search(r"Done in \S+ · [\d,]+ tokens · 3 files changed\n", text)
    assert "  cart.py  +1 -1\n  new.txt  +3 new\n  old.txt  -2 deleted\n  ✓ test -f new.txt\n" in text
    assert "  2 - b = 2\n  2 + b = 3\n" in text
    assert "48;5;157m3" in terminal.tmux.run("capture-pane", "-pe")
    assert "Passed:" not in text


def test_a_narrow_summary_keeps_the_ends_of_paths_and_how_checks_ended():
    changed = ChangedFiles(files=(ChangedFile(path="src/shop/deep/\x1b[2J/cart.py", added=1200, removed=3),), count=12)
    check = e.CheckResult(kind="lint", command="ruff check", folder="web", status="failed_before")
    assert shown(changed, 32, elapsed_ms=63_000, usage=Usage(cost_usd=0.0042), checks=(check,)) == [
        "Done in 1m 03s · $0.0042",
        "12 files changed",
        "  …/deep/␛[2J/cart.py  +1,200 -3",
        "  and 11 more",
        "  ✗ ruff check · in web · failed",
        "    before too",
    ]


def test_a_task_that_ended_badly_is_not_called_done():
    assert shown(ChangedFiles(), status="cancelled") == []
    changed = ChangedFiles(files=(ChangedFile(path="a"),), count=1)
    assert shown(changed, status="failed", elapsed_ms=1500)[0] == "Ended after 1.5s · 1 file changed"


def test_a_narrow_terminal_cuts_no_hint_in_a_word(chat):
    assert "Ask anything · / for commands\n" in chat(columns=40).await_text("Ask anything")


def test_a_wrapped_list_keeps_its_columns():
    rows = labelled_rows("Tab    Queue a follow-up to a task\n\nPlain words wrap to the first column", 24)
    assert ["".join(text for text, _ in row) for row in rows] == [
        "Tab    Queue a follow-up",
        "       to a task",
        "",
        "Plain words wrap to the",
        "first column",
    ]
