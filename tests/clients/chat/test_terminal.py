"""The chat as a program in a terminal."""

import signal

from rich.cells import cell_len

from tests.clients.chat.steps import IDLE, PROMPT, assert_clean, choose, numbered, numbers_in, said
from tests.support.model import Reply, bash, call
from tests.support.stage import eventually, processes_with


def test_keys_typed_from_launch_are_kept(tmux, model):
    terminal = tmux.open()
    terminal.type("teatro\rtyped early")
    terminal.await_text("of context")
    terminal.await_text(f"{PROMPT} typed early")
    terminal.press("Enter")
    terminal.await_text("Done.")
    assert said(model.requests[0]).endswith("\ntyped early")


def test_approvals_show_what_they_allow_and_take_yes_no_and_always(chat, stage, model):
    writes = [call("write_file", path=name, content=f"in {name}\n") for name in ("a.txt", "b.txt", "c.txt", "d.txt")]
    several = call("message", type="ask", text="Where?", options=["top", "middle", "end"], selectionType="multiple")
    model.play(*writes, call("message", type="ask", text="Which?", options=["red", "blue"]), several, "All done.")
    terminal = chat("teatro chat write them")
    terminal.await_text("+ in a.txt")
    terminal.await_text("A number answers")
    terminal.press("1")
    terminal.await_text("+ in b.txt")
    terminal.await_text("A number answers")
    terminal.send("4")  # The Enter, typed from habit, must not answer what follows.
    choose(terminal, "instead?", "skip that one")
    terminal.await_text("+ in c.txt")
    terminal.await_text("Allow?")
    terminal.press("Down", "Enter")
    choose(terminal, "own answer", "2")
    choose(terminal, "Numbers, such as", "1, 3")
    text = terminal.await_text("All done.")
    assert model.requests[-1].results[5] == "top\nend"
    assert sorted(path.name for path in stage.project.glob("*.txt")) == ["a.txt", "c.txt", "d.txt"]
    assert "skip that one" in model.requests[-1].results[1] and "blue" in model.requests[-1].results[4]
    assert [text.count(f"+ in {name}.txt") for name in "abcd"] == [1, 1, 1, 1]


def test_a_message_being_typed_does_not_answer_an_approval(chat, stage, model, gate):
    model.play(Reply("one two", [("bash", {"command": "touch made"})], pieces=2, gate=gate), "Over.")
    terminal = chat("teatro chat go")
    terminal.await_text("Enter steers")
    terminal.type("sa")
    terminal.await_text(f"{PROMPT} sa")
    gate.set()
    terminal.await_text("? bash")
    terminal.send("y")
    terminal.await_text("Allow?")
    assert not (stage.project / "made").exists()
    terminal.send("no")
    terminal.await_text(f"{PROMPT} say")


def test_pastes_and_several_lines_are_sent_only_by_enter(chat, stage, model):
    (stage.project / "private").write_text("not meant")
    terminal = chat()
    terminal.paste("one\ntwo\n")
    terminal.paste("three\n\tfour\nfive\n", bracketed=False)
    terminal.await_text("five")
    terminal.send("six\\")
    terminal.await_gone("\\")
    long = "".join(f"row {n}\n" for n in range(499)) + "@private\n"
    terminal.paste(long)
    terminal.await_text("[Paste 1: 500 lines]")
    assert not model.requests
    terminal.press("Enter")
    terminal.await_text("Done.")
    assert said(model.requests[0]).endswith("one\ntwo\nthree\n\tfour\nfive\nsix\n" + long.rstrip())
    assert "not meant" not in said(model.requests[0])


def test_resizing_in_mid_stream_neither_repeats_nor_loses_text(chat, model, gate):
    model.play(Reply(numbered(120), pieces=701, gate=gate))
    terminal = chat("teatro chat go")
    terminal.await_text("Paragraph 0059")
    terminal.type("a draft that is long enough to be wrapped by a narrow terminal")
    for columns, rows in ((50, 30), (120, 20), (40, 24), (90, 40)):
        terminal.resize(columns, rows)
        terminal.type(f" {columns}x")
        terminal.await_text(f"{columns}x")
    gate.set()
    terminal.resize(60, 30)
    terminal.await_text("Paragraph 0119")
    text = terminal.await_gone("Working")
    assert numbers_in(text) == list(range(120))
    assert text.count("a draft") == text.count("of context") == 1


def test_wide_characters_in_forty_columns_and_code_that_copies_cleanly(chat, tmux, model):
    command = "docker run --rm --volume /a/very/long/path:/data --env NAME=value image:tag"
    model.play("日本語のテキストはここで折り返されます。" * 3 + f"\n\n```sh\n{command}\n```")
    terminal = chat(columns=40)
    terminal.type("漢字🙂x")
    terminal.press("Left")
    eventually(lambda: terminal.variable("cursor_x") == "8")
    terminal.type("字" * 30)
    terminal.await_text("字x")
    assert terminal.screen.count("字") == 31
    terminal.press("Enter")
    terminal.await_text("image:tag")
    lines = terminal.await_text(IDLE).split("\n")
    assert command in lines
    assert max(cell_len(line) for line in lines[2:] if line != command) <= 40
    terminal.send("/copy code")
    terminal.await_text(f"{len(command)} characters")
    assert tmux.run("show-buffer") == command


def test_control_sequences_in_output_stay_text_and_a_row_expands(chat, stage, model):
    (stage.project / "odd.txt").write_text("first\n\x1b[?1000h\x1b[2Jsecond\n")
    model.play(call("read_file", path="odd.txt"), "Seen \x1b[?1000h\x1b]0;title\a.")
    terminal = chat("teatro chat go")
    assert "second" not in terminal.await_text("Seen ␛[?1000h")
    terminal.press("C-o")
    terminal.await_text("second")
    assert terminal.variable("alternate_on}#{mouse_any_flag") == "10"
    terminal.press("Escape")
    assert terminal.await_text(IDLE).count("● read_file odd.txt") == 1


def test_an_interrupt_stops_the_command_and_gives_the_follow_up_back(chat, model):
    model.play(bash("sleep 600.25"))
    terminal = chat("teatro chat --yolo go")
    eventually(lambda: processes_with("sleep 600.25"))
    terminal.type("afterwards\t")
    terminal.await_text("queued: afterwards")
    terminal.press("Escape")
    terminal.await_text("Cancelled")
    terminal.await_text(f"{PROMPT} afterwards")
    eventually(lambda: not processes_with("sleep 600.25"))
    assert len(model.requests) == 1


def test_enter_steers_and_tab_queues(chat, stage, model, gate):
    model.play(lambda request: Reply(f"Reply {len(model.requests)}.", pieces=2, gate=gate))
    terminal = chat("teatro chat first")
    terminal.await_text("Enter steers")
    terminal.type("third\t")
    terminal.send("second")
    terminal.await_text(f"{PROMPT} second")
    model.await_requests(2)
    gate.set()
    terminal.await_text("Reply 3.")
    assert [said(request).split("\n")[-1] for request in model.requests] == ["first", "second", "third"]
    assert [event["type"] for event in stage.events(1)].count("task_started") == 2


def test_suspending_frees_the_shell_and_resuming_catches_up(tmux, model, gate):
    model.play(Reply(numbered(10), pieces=10, gate=gate))
    terminal = tmux.open("before=$(stty -g); teatro chat go")
    terminal.await_text("Paragraph 0004")
    terminal.type("draft")
    terminal.press("C-z")
    terminal.await_text("Stopped")
    assert "draft" not in terminal.await_shell() and terminal.variable("cursor_flag") == "1"
    gate.set()
    terminal.send("fg")
    terminal.await_text("Paragraph 0009")
    terminal.type(" kept")
    assert numbers_in(terminal.await_text(f"{PROMPT} draft kept")) == list(range(10))


def test_every_way_out_leaves_the_terminal_clean(tmux):
    def from_the_whole_screen(terminal):
        terminal.send("/config")
        terminal.await_text("Configuration")
        terminal.program.send_signal(signal.SIGTERM)

    ways = [
        lambda terminal: terminal.press("C-d"),
        lambda terminal: terminal.press("C-c", "C-c"),
        lambda terminal: terminal.send("/exit"),
        lambda terminal: terminal.program.send_signal(signal.SIGHUP),
        lambda terminal: terminal.program.send_signal(signal.SIGINT),
        from_the_whole_screen,
    ]
    # In sh, which unlike bash does not mend a terminal's modes itself.
    terminal = tmux.open("exec sh")
    terminal.send("before=$(stty -g)")
    for leave in ways:
        terminal.send("teatro")
        terminal.await_text("of context")
        leave(terminal)
        assert_clean(terminal)
    terminal.send("teatro attach 99; echo code-$?")
    assert "There is no session 99" in terminal.await_text("code-4")
    assert_clean(terminal)
    terminal.send("cat -v")
    terminal.paste("pasted\n")
    assert "200~" not in terminal.await_text("pasted", times=2)


def test_closing_the_terminal_cancels_the_task(chat, tmux, stage, model, gate):
    model.play(Reply("one two", pieces=2, gate=gate))
    chat("teatro chat go").await_text("Enter steers")
    tmux.run("kill-server")
    assert stage.events(1)[-1]["status"] == "cancelled"


def test_the_chat_needs_a_terminal(stage):
    assert "needs a terminal" in stage.run("chat", expect=3).stderr
    assert "one task" in stage.run("-c", "--json", expect=3).stderr


def test_reasoning_shows_only_on_request(chat, model):
    model.play(Reply("<think>pondering</think>The answer.", pieces=9))
    terminal = chat("teatro chat go")
    assert "pondering" not in terminal.await_text("The answer.")
    terminal.send("/thinking")
    terminal.await_text("Reasoning is shown")
    terminal.send("again")
    assert "pondering\n\nThe answer." in terminal.await_text("The answer.", times=2)
