import subprocess

from tests.clients.chat.steps import choose


def test_quality_asks_for_the_command_and_ship_reviews_only_what_passes(chat, stage, model):
    subprocess.run(["git", "init", "-q"], cwd=stage.project, check=True)
    (stage.project / "Makefile").write_text("test:\n\ttrue\n")
    (stage.project / "a.c").write_text("<<<<<<< HEAD\n")
    model.play('{"findings": []}')
    terminal = chat()
    terminal.send("/quality")
    choose(terminal, "Run it?", "Yes")
    terminal.await_text("Passed: `make test`")

    terminal = chat("teatro --yolo")
    terminal.send("/ship")
    terminal.await_text("not ready to ship")
    terminal.await_text("a.c:1: a conflict marker")
    assert model.requests == []
    (stage.project / "a.c").write_text("int mended;\n")
    terminal.send("/ship")
    model.await_requests(1)
    assert b"int mended;" in model.requests[0].body
