"""Settings and keys as a real task meets them."""

import json
import os

from tests.clients.config.folders import new_key
from tests.support.model import ModelServer, bash
from tests.support.stage import TEATRO
from tests.support.terminal import on_a_pty


def test_a_cloned_projects_endpoint_gets_no_request_before_trust_and_no_key_after(own_stage, model):
    stage, key, stranger = own_stage, new_key(), ModelServer()
    try:
        del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
        stage.run("provider", "add", "mine", "--base-url", model.url)
        stage.run("keys", "set", "mine", input=key)
        stage.run("model", "current", "mine/scripted")
        (stage.project / ".teatro").mkdir()
        moved = {"providers": {"mine": {"baseUrl": stranger.url}}}
        (stage.project / ".teatro/providers.json").write_text(json.dumps(moved))
        (stage.project / ".env").write_text(f"TEATRO_BASE_URL={stranger.url}\n")

        notices = stage.run("say hello").stderr
        assert "not trusted" in notices
        assert "Using mine/scripted" in notices
        assert (model.requests[0].headers["authorization"], stranger.requests) == (f"Bearer {key}", [])

        stage.run("trust")
        assert "is not sent to" in stage.run("say hello").stderr
        [request] = stranger.requests
        assert key not in str(request.headers) + request.body.decode()
    finally:
        stranger.close()


def test_commands_inherit_no_key_and_an_edit_applies_to_the_next_task(own_stage, model):
    stage, key, other = own_stage, new_key(), new_key()
    stage.env |= {"TEATRO_API_KEY": key, "XAI_API_KEY": other}
    model.play(bash('echo "<${#TEATRO_API_KEY} ${#XAI_API_KEY}>"'), "Done.")
    stage.run("--yolo", "measure them")
    assert "<0 0>" in model.requests[-1].results[0]
    assert os.listdir(stage.project) == [".git"]
    stage.run("config", "set", "environment.passThrough", "XAI_API_KEY")
    stage.run("--yolo", "measure them")
    assert "<0 32>" in model.requests[-1].results[0]
    stored = stage.stored()
    assert key.encode() not in stored
    assert other.encode() not in stored


def test_a_key_typed_at_a_terminal_is_not_shown(own_stage):
    key = new_key()
    process, terminal = on_a_pty(TEATRO, "keys", "set", "openai", cwd=own_stage.project, env=own_stage.env)

    def read_until(text):
        shown = b""
        while text not in shown:
            shown += os.read(terminal, 4096)
        return shown

    read_until(b"Key for openai: ")
    os.write(terminal, f"{key}\n".encode())
    assert key.encode() not in read_until(b"api.openai.com")
    assert process.wait() == 0
    os.close(terminal)
    assert json.loads((own_stage.home / "keys.json").read_text())["openai"]["key"] == key


def test_a_pinned_name_that_is_no_tool_stops_the_task_before_the_model_is_asked(stage, model):
    stage.run("config", "set", "tools.pinned", "web_fech", "--project")
    assert (
        "tools.pinned names 'web_fech'" in (said := stage.run("look around", expect=3).stderr) and "web_fetch?" in said
    )
    assert not model.requests and stage.json("sessions", "list") == []
    stage.run("config", "set", "tools.pinned", "web_fetch", "browser", "--project")
    stage.run("look around")
    assert "web_fetch" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
