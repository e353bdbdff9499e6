"""Runs the local model's server for as long as Teatro's supervisor runs. Its stdin is the lock of `local`."""

import os
import socket
import subprocess
import sys
import time

from teatro.config.keys import saved_keys
from teatro.config.resolved import LOCAL_PROVIDER
from teatro.sdk.local_model import READY, SET_UP_AGAIN, LocalModelConfig, read_local_config
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import supervisor_pid
from teatro_core.util.http import client, httpx
from teatro_lib.settings.layers import read_layer

LOCK = 0
POLL_SECONDS = 0.2
REPLACEMENT_SECONDS = 1  # a client replaces a killed supervisor within this, and its task goes on


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        return False
    return True


def _command(config: LocalModelConfig, key: str) -> tuple[list[str], dict[str, str]]:
    """The key goes in the environment, since any user can read a command line."""
    shared = ["--model", config.file, "--host", "127.0.0.1", "--port", str(config.port)]
    if config.program:
        own = ["--alias", config.model, "--ctx-size", str(config.window), "--jinja"]
        return [config.program, *shared, *own], {**os.environ, "LLAMA_API_KEY": key}
    own = ["--model_alias", config.model, "--n_ctx", str(config.window), "--interrupt_requests", "false"]
    # That server reads its settings from plain variables, which beat its flags.
    kept = {name: value for name, value in os.environ.items() if name not in ("HOST", "PORT", "CONFIG_FILE")}
    return [sys.executable, "-P", "-m", "llama_cpp.server", *shared, *own], kept | {"API_KEY": key}


def _answers(config: LocalModelConfig, key: str) -> bool:
    try:
        with client({}, timeout=1) as http:
            return http.get(f"{config.origin}/v1/models", headers={"authorization": f"Bearer {key}"}).is_success
    except httpx.HTTPError:
        return False


def keep(home: Home) -> None:
    os.write(LOCK, group := f"{os.getpid()} ".encode())
    config = read_local_config(home)
    key = next((key.value for key in saved_keys(read_layer(home.path, "home")) if key.ref == LOCAL_PROVIDER), "")
    if not key:
        raise TeatroError(f"its key was removed. {SET_UP_AGAIN}")
    if not is_free(config.port):
        raise TeatroError(f"another program has port {config.port}. {SET_UP_AGAIN}")
    command, environment = _command(config, key)
    server = subprocess.Popen(command, env=environment)
    try:
        ready, seen = False, time.monotonic()
        while server.poll() is None and time.monotonic() - seen < REPLACEMENT_SECONDS:
            if not ready and (ready := _answers(config, key)):
                os.write(LOCK, READY.encode())
            time.sleep(POLL_SECONDS)
            if supervisor_pid(home) is not None:
                seen = time.monotonic()
    finally:
        os.ftruncate(LOCK, len(group))  # it is ready no longer, and freeing a model's memory takes a while
        server.kill()
        server.wait()


if __name__ == "__main__":
    try:
        keep(Home(sys.argv[1]))
    except (TeatroError, OSError) as error:
        sys.exit(str(error))
