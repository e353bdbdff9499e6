import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from teatro.config.resolved import LOCAL_PROVIDER
from teatro.sdk import local_model
from teatro.services.health.test_call import try_model
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from tests.support.stage import eventually, processes_with
from tests.support.terminal import Tmux

# The model is played, behind llama-server's command line.
SERVER = """\
#!{python}
import json, os, sys
from http.server import ThreadingHTTPServer
sys.path.insert(0, {root!r})
from tests.support import model

flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if b"broken" in open(flags["--model"], "rb").read():
    sys.exit("error loading model")

def listing(request):
    body = json.dumps(dict(data=[dict(id=flags["--alias"], meta=dict(n_ctx=16384))])).encode()
    request._begin(200, "application/json", len(body), dict())
    request.wfile.write(body)

def bind(server):
    server.server_address = flags["--host"], int(flags["--port"])
    ThreadingHTTPServer.server_bind(server)

model._Handler.do_GET, model.ModelServer.server_bind = listing, bind
key = "Bearer " + os.environ["LLAMA_API_KEY"]
model.ModelServer().play(lambda request: "OK" if request.headers["authorization"] == key else model.Refusal(401, "no"))
model.threading.Event().wait()
"""


def test_one_server_serves_all_tasks_and_ends_with_the_supervisor(newcomer, tmp_path):
    program, weights, home = tmp_path / "llama-server", tmp_path / "my model.gguf", Home(str(newcomer.home))
    program.write_text(SERVER.format(python=sys.executable, root=str(Path(__file__).parents[4])))
    program.chmod(0o755)
    weights.write_bytes(b"GGUF")
    newcomer.env["PATH"] = f"{tmp_path}:{newcomer.env['PATH']}"
    with Tmux(newcomer) as tmux:
        terminal = tmux.open("teatro setup --no-chat")
        terminal.await_text("Choice")
        terminal.send("2")
        terminal.await_text("A GGUF file")
        terminal.send(f"'{weights}'")
        terminal.await_text("Teatro now uses teatro-local/my-model")
        assert processes_with(str(weights))
        (tmp_path / "other.gguf").write_bytes(b"GGUF broken")
        terminal.await_shell()
        terminal.send("teatro setup --no-chat")
        terminal.await_text("Choice", times=2)
        terminal.send("a model")
        terminal.send(str(tmp_path / "other.gguf"))
        terminal.await_text("did not start: error loading model")
    assert newcomer.json("info")["model"]["contextWindow"] == 16384
    key = json.loads((newcomer.home / "keys.json").read_text())[LOCAL_PROVIDER]["key"]

    def task(_=None):
        with newcomer.client() as client:
            try_model(client, {})

    task()  # the model that worked is still set up
    assert not processes_with(key)
    assert local_model.stop(home) and local_model.state(home) == "stopped"
    with socket.create_server(("127.0.0.1", local_model.read_local_config(home).port)):  # noqa: SIM117
        with pytest.raises(TeatroError, match="another program has port"):
            task()
    with ThreadPoolExecutor() as pool:
        list(pool.map(task, range(3)))
    assert len(processes_with(str(weights))) == 1
    newcomer.run("daemon", "stop", "--all")
    eventually(lambda: local_model.state(home) == "stopped")
    assert not processes_with(str(weights))
