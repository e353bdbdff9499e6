import pytest

from tests.support.model import call
from tests.support.projects import PYTHON, TYPESCRIPT, assert_type_checks, needs_servers, read, write
from tests.support.terminal import Tmux


@pytest.fixture(autouse=True)
def language_servers(stage):
    stage.add_npm_programs()


@needs_servers
def test_a_python_rename_is_previewed_applied_and_undone(stage):
    write(stage.project, PYTHON)
    rename = ("refactor", "rename", "total", "sum_up")
    preview = stage.run(*rename, "--dry-run").stdout
    assert "+def sum_up(" in preview
    unasked = stage.run(*rename, expect=5)
    assert unasked.stdout == preview
    assert "--yes" in unasked.stderr
    assert read(stage.project, "main.py") == PYTHON["main.py"]

    assert "Renamed total to sum_up" in stage.run(*rename, "--yes").stderr
    assert read(stage.project, "main.py") == PYTHON["main.py"].replace(" total", " sum_up")
    assert_type_checks(stage.project, "pyright")
    assert "No declaration of total" in stage.run(*rename, "--yes", expect=1).stderr
    assert not stage.model.requests

    stage.run("undo")
    assert {name: read(stage.project, name) for name in PYTHON} == PYTHON


@needs_servers
def test_the_model_reaches_the_tools_and_sees_no_secret_or_hidden_file(stage):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
    uses = 'import { total } from "./cart";\nexport const pair = [total, "%s"];\n'
    files = {"src/keyed.ts": uses % token, "private/plan.ts": (uses % "takeover").replace("./", "../src/")}
    write(stage.project, TYPESCRIPT | files | {".teatro/policy.json": '{"secretPaths": ["private"]}'})
    stage.model.play(
        call("toolbox", name="find_references", arguments={"symbol": "total"}),
        call("edit_file", path="src/item.ts", edits=[{"find": "number", "replace": "boolean"}]),
        "Done.",
    )
    stage.run("--yolo", "look around")
    references, edited = stage.model.requests[-1].results
    assert '[total, "[REDACTED:' in references
    assert "private" not in references
    assert "New errors:\nsrc/cart.ts:7:" in edited


def test_split_is_a_task_for_the_model(stage):
    write(stage.project, {"big.txt": "words\n"})
    stage.model.play(call("write_file", path="part.txt", content="words\n"), "Split.")
    assert stage.run("refactor", "split", "big.txt", "--yes").stdout == "Split.\n"
    assert "compatibility exports" in str(stage.model.requests[0]["messages"])
    assert (stage.project / "part.txt").exists()
    assert "no file" in stage.run("refactor", "split", "none.ts", expect=4).stderr


@needs_servers
def test_a_terminal_and_the_chat_show_the_diff_and_ask(stage):
    write(stage.project, TYPESCRIPT)
    with Tmux(stage) as tmux:
        terminal = tmux.open("teatro refactor move total src/cart.ts src/item.ts")
        terminal.await_text("+export function total")
        assert read(stage.project, "src/item.ts") == TYPESCRIPT["src/item.ts"]
        terminal.send("y")
        terminal.await_text("Moved total to src/item.ts")

        chat = tmux.open("teatro")
        chat.await_text(" · agent")
        chat.send("/refactor rename total sumUp")
        assert "+ export function sumUp" in chat.await_text("Apply this?")
        chat.press("Down", "Enter")
        chat.await_text("Applied.")
    assert "function sumUp" in read(stage.project, "src/item.ts")
    assert_type_checks(stage.project, "tsc")
