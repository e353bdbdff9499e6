import json
import os
import sys

import pytest

from teatro.config.choice import NoKeyError, NoModelError
from teatro.config.resolve import Overrides, resolve_task
from teatro.wizard import first_run
from teatro_core.runtime.home import Home
from tests.support.model import Refusal
from tests.support.terminal import Tmux

SETTLE = (
    f'{sys.executable} -c "import os, teatro.wizard.first_run as o; '
    'o.settle(os.getcwd(), os.environ, {}, True, None)" </dev/null'
)


def resolved(stage, **flags):
    return resolve_task(Home(str(stage.home)), str(stage.project), stage.env, Overrides(**flags))


def settle(stage, **flags):
    first_run.settle(str(stage.project), stage.env, Overrides(**flags), False, None)
    return resolved(stage, **flags)


def serve(stage, json_site, **models):
    providers = {
        name: {"baseUrl": json_site({"/v1/models": {"data": [{"id": each} for each in ids]}}).url + "/v1"}
        for name, ids in models.items()
    }
    (stage.home / "providers.json").write_text(json.dumps({"providers": providers}))


def answer(terminal, *steps):
    for question, text in steps:
        terminal.await_that(lambda shown, question=question: question in shown.rsplit("\n", 1)[-1], question)
        terminal.send(text)


def test_a_running_server_is_used_unattended_but_never_its_hosted_or_embedding_models(newcomer, json_site):
    ollama = json_site({"/api/tags": {"models": [{"name": n} for n in ("big:120b-cloud", "nomic-embed", "coder:7b")]}})
    newcomer.env["OLLAMA_HOST"] = ollama.url
    assert settle(newcomer).notices == (f"Using ollama/coder:7b at http://localhost:{ollama.server_port} (no key).",)


def test_with_nothing_found_the_error_stands_and_nothing_is_saved(newcomer, json_site):
    newcomer.env["OLLAMA_HOST"] = json_site({"/api/tags": "some other program"}).url
    with pytest.raises(NoModelError, match="teatro setup"):
        settle(newcomer)
    with pytest.raises(NoKeyError):
        settle(newcomer, provider="anthropic")
    assert not os.listdir(newcomer.home)


def test_several_servers_are_named_unattended_unless_a_flag_decides(newcomer, json_site):
    serve(newcomer, json_site, vllm=["one"], lmstudio=["two"])
    with pytest.raises(NoModelError, match="running: lmstudio, vllm"):
        settle(newcomer)
    assert settle(newcomer, model="two").options.models[0].provider == "lmstudio"
    assert settle(newcomer, provider="vllm").options.models[0].name == "one"


def test_a_key_meant_for_elsewhere_reaches_no_server(newcomer, json_site):
    ollama = json_site({"/api/tags": {"models": [{"name": "coder"}]}})
    newcomer.env |= {"OLLAMA_HOST": ollama.url, "TEATRO_API_KEY": os.urandom(12).hex()}
    with pytest.raises(NoModelError, match="Nothing says where"):
        settle(newcomer)
    assert not ollama.seen


def test_several_keys_are_asked_about_once(newcomer):
    newcomer.env |= {"ANTHROPIC_API_KEY": os.urandom(12).hex(), "GROQ_API_KEY": os.urandom(12).hex()}
    with Tmux(newcomer) as tmux:
        terminal = tmux.open(SETTLE)
        assert "(key from ANTHROPIC_API_KEY)" in terminal.await_text("Which one")
        terminal.send("9")
        terminal.await_text("Type a number from 1 to 2")
        terminal.send("Groq")
        terminal.await_shell()
    assert resolved(newcomer).notices[0].endswith("(key from GROQ_API_KEY).")


def test_the_wizard_saves_only_a_key_that_worked_and_never_shows_one(newcomer, model):
    good, bad = os.urandom(12).hex(), os.urandom(12).hex()
    model.play(lambda request: "OK" if good in request.headers["authorization"] else Refusal(401, "wrong key"))
    with Tmux(newcomer) as tmux:
        terminal = tmux.open("teatro setup")
        answer(terminal, ("Choice", "3"), ("Address", model.url), ("Key for", bad), ("Model id", "coder"))
        assert "nothing was saved" in terminal.await_text("Try again?")
        assert not list(newcomer.home.glob("*.json"))
        answer(terminal, ("Try again?", ""), ("Choice", "3"), ("Address", model.url), ("Key for", f" {good} "))
        answer(terminal, ("Model id", "coder"))
        shown = terminal.await_text("Teatro now uses server/coder")
    assert good not in shown and bad not in shown
    assert (newcomer.home / "keys.json").stat().st_mode & 0o777 == 0o600
    assert newcomer.run("say it").stdout.strip() == "OK"


def test_setup_without_a_terminal_says_what_a_script_can_do(stage):
    assert "TEATRO_BASE_URL" in stage.run("setup", "--no-chat", expect=3).stderr


def test_an_unattended_guess_among_a_servers_models_is_told(newcomer, json_site):
    serve(newcomer, json_site, vllm=["one", "two"])
    newcomer.run("config", "set", "task.retries", 0)  # The server only lists its models.
    said = newcomer.run("hello", expect=None).stderr
    assert "vllm serves 2 models" in said and "takes the first, one" in said
