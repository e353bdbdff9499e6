import json
import os
import re

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.daemon import messages_until
from tests.support.model import call
from tests.support.samples import github_token
from tests.support.stage import PATIENCE, eventually, is_gone


def test_a_client_that_drops_at_an_approval_gets_the_rest_and_the_first_answer_wins(served):
    served.stage.model.play(call("write_file", path="note.txt", content="hello\n"), "Written.")
    session = served.post("/v1/tasks", goal="write the note")["sessionId"]
    path = f"/v1/sessions/{session}"
    with served.socket(f"{path}/stream") as stream:
        seen = messages_until(stream, "decision_required")
    assert served.get(f"{path}/pending") == seen[-1:]
    assert served.get("/v1/sessions?q=NOTE+write")[0]["waiting"][0]["text"] == "write_file note.txt"

    served.post(f"{path}/answers", callId=seen[-1]["callId"], text="yes", expect=404)
    served.post(f"{path}/decisions", callId=seen[-1]["callId"], approved=True)
    served.post(f"{path}/decisions", callId=seen[-1]["callId"], approved=False, expect=404)
    with served.socket(f"{path}/stream?after={seen[-1]['seq']}") as stream:
        seen += messages_until(stream, "task_terminated")
    assert [event for event in seen if "seq" in event] == served.get(f"{path}/events")["events"]
    assert (served.stage.project / "note.txt").read_text() == "hello\n"


def test_sessions_are_continued_renamed_forked_and_deleted(served):
    served.stage.model.play("Hello.")
    first = served.post("/v1/tasks", goal="greet", wait=True)
    session = first["sessionId"]
    again = served.post("/v1/tasks", goal="again", session=session, wait=True)
    assert (again["result"]["final"], again["sessionId"], first["after"]) == ("Hello.", session, 0)
    assert served.get(f"/v1/sessions/{session}/events?after={again['after']}")["events"][0]["task"] == again["task"]
    assert served.ask("PATCH", f"/v1/sessions/{session}", {"title": "Greeting"})["title"] == "Greeting"
    copy = served.post(f"/v1/sessions/{session}/fork")["id"]
    served.ask("DELETE", f"/v1/sessions/{copy}")
    served.get(f"/v1/sessions/{copy}", expect=404)
    assert served.get("/v1/usage?by=model")[0]["requests"] >= 2


def test_bad_input_is_explained(served):
    assert "goal" in served.post("/v1/tasks", goal=" ", expect=400)["error"]
    assert "yolo" in served.post("/v1/tasks", goal="x", yolo=True, expect=400)["error"]
    assert "days" in served.get("/v1/usage?days=0", expect=400)["error"]
    served.post("/v1/pair", code="x" * 5000, expect=413)


def test_exec_passes_the_gate_and_the_redactor(served):
    project, secret = served.stage.project, "ghp_" + "aB3dE5gH7jK9" * 3
    (project / "sub").mkdir()
    (project / "sub" / "notes").write_text(f"token {secret}\n")
    assert served.post("/v1/exec", command="touch made")["status"] == "blocked" and not (project / "made").exists()
    assert served.post("/v1/exec", command="touch made", approve=True)["status"] == "done"
    assert (project / "made").exists()
    assert served.post("/v1/exec", command="cat notes", cwd="sub", approve=True)["final"].startswith("token [REDACTED:")
    assert "Exit code 3" in served.post("/v1/exec", command="exit 3", approve=True)["error"]
    served.stage.run("safety", "deny", "bash", "touch denied")
    assert served.post("/v1/exec", command="touch denied", approve=True)["status"] != "done"
    assert not (project / "denied").exists()


def test_a_folder_outside_the_root_is_refused(served):
    (served.stage.project / "out").symlink_to(served.stage.project.parent)
    for cwd in ("..", "/", "out"):
        assert "must stay inside" in served.post("/v1/exec", command="pwd", cwd=cwd, expect=400)["error"]
        with served.socket(f"/v1/pty?cwd={cwd}") as terminal, pytest.raises(ConnectionClosed, match="must stay inside"):
            terminal.recv(PATIENCE)


def read_until(terminal, pattern):
    output = b""
    while not (found := re.search(pattern, output)):
        output += terminal.recv(PATIENCE)
    return found


def test_a_terminal_is_resized_interrupted_and_ended_with_its_jobs(served):
    with served.socket("/v1/pty") as terminal:
        terminal.send(json.dumps({"type": "resize", "cols": 101, "rows": 33}))
        terminal.send(json.dumps({"type": "input", "data": "stty size; sh -c 'echo $((6*7))!; exec sleep 300'\n"}))
        read_until(terminal, rb"33 101\s+42!")
        terminal.send(b"\x03")
        read_until(terminal, rb"\^C")
        terminal.send(b"nohup sleep 300 >/dev/null 2>&1 & echo job=$!.\n")
        job = int(read_until(terminal, rb"job=(\d+)\.")[1])
        assert served.get("/v1/pty/status") == {"available": True, "sessions": 1, "wsPath": "/v1/pty"}
        assert served.ask("DELETE", "/v1/pty")["sessions"] == 0
        eventually(lambda: is_gone(job))
    with served.socket("/v1/pty?screen=true") as terminal:
        terminal.send(b"exit 7\n")
        assert messages_until(terminal, "exit")[-1]["code"] == 7


def test_a_terminal_ends_with_its_shell_though_a_job_holds_it(served):
    with served.socket("/v1/pty?screen=true") as terminal:
        terminal.send(b"sleep 300 & exit 4\n")
        assert messages_until(terminal, "exit")[-1]["code"] == 4


def test_a_terminal_ends_with_its_socket_though_a_paste_is_still_unread(served):
    with served.socket("/v1/pty") as terminal:
        terminal.send(b"stty -echo; echo shell=$$.; sleep 300\n")
        shell = int(read_until(terminal, rb"shell=(\d+)\.")[1])
        terminal.send(b"a long paste\n" * 20_000)
    eventually(lambda: is_gone(shell))


def test_a_task_is_undone_and_redone(served):
    note = served.stage.project / "undone.txt"
    served.stage.model.play(call("write_file", path=note.name, content="hello\n"), "Written.")
    session = served.post("/v1/tasks", goal="write", approve=True, wait=True)["sessionId"]
    preview = served.post("/v1/undo", session=session, preview=True)
    assert [each["path"] for each in preview["paths"]] == [note.name] and note.exists()
    served.post("/v1/undo", keep=True, force=True, expect=400)
    assert served.post("/v1/undo", checkpoint=preview["checkpoint"]["id"])["applied"] and not note.exists()
    assert served.post("/v1/redo", keep=True)["applied"] and note.read_text() == "hello\n"


def test_the_stream_has_a_running_commands_lines_and_no_half_of_a_secret(served):
    token, step = github_token(), served.stage.project / "live-step"
    os.mkfifo(step)
    script = f"echo one; printf {token[:20]}; cat live-step; echo {token[20:]} used; cat live-step\n"
    (served.stage.project / "live").write_text(script)
    served.stage.model.play(call("bash", command="sh live"), "Built.")
    session = served.post("/v1/tasks", goal="build", approve=True)["sessionId"]
    with served.socket(f"/v1/sessions/{session}/stream") as stream:
        seen = []
        for line in ("one\n", "[REDACTED] used\n"):
            seen += messages_until(stream, "command_output")
            assert seen[-1]["text"] == line
            step.write_text("")
        seen += messages_until(stream, "task_terminated")
    assert token[:8] not in str(seen) and token[-8:] not in str(seen)
