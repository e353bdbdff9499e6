"""The model server that Teatro runs itself: one for all tasks, started when a task needs it.

The server and the process that watches it hold a lock, which is free exactly when neither is left. The lock's file
holds their process group, and then `READY` once the model is loaded.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time

import msgspec

from teatro.config.resolved import LOCAL_PROVIDER, Resolved
from teatro.sdk.connection import Connection, Operation
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text
from teatro_core.util.json_document import parse_document
from teatro_lib.processes import signal_group

READY = "ready"
SET_UP_AGAIN = "`teatro setup --no-chat` sets the local model up again."
LOADING_SECONDS = 600


class LocalModelConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The home's `local.json`. With no `program`, the server is llama-cpp-python's."""

    file: str
    model: str
    port: int
    window: int
    program: str = ""

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def config_path(home: Home) -> str:
    return home.file("local.json")


def log_path(home: Home) -> str:
    return home.file("logs", "local-model.log")


def read_local_config(home: Home) -> LocalModelConfig:
    path = config_path(home)
    try:
        return msgspec.convert(parse_document(read_text(path) or "{}", path), LocalModelConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. {SET_UP_AGAIN}") from None


def ensure_serving(connection: Connection, resolved: Resolved) -> Operation[None]:
    """Ends once the server answers. A fallback loads in the background."""
    models, home = resolved.options.models, connection.home
    if state(home) == READY:
        return
    if models[0].provider != LOCAL_PROVIDER:
        try:
            _start(home, resolved.grant.environment)
        except UsageError as error:
            connection.notify(f"The local fallback cannot start. {error}")
        return
    connection.notify(f"Loading {models[0].name} ...")
    deadline, tried = time.monotonic() + LOADING_SECONDS, False
    while (now := state(home)) != READY:
        if now == "stopped":
            if tried:
                raise TeatroError(f"The local model did not start: {_last_log_line(home)} See {log_path(home)}.")
            _start(home, resolved.grant.environment)
            tried = True
        if time.monotonic() > deadline:
            raise TeatroError(f"The local model did not load in {LOADING_SECONDS // 60} minutes. See {log_path(home)}.")
        yield from connection.wait()


def state(home: Home) -> str:
    """`stopped`, `loading` or `READY`."""
    words = _holder(home)
    return "stopped" if words is None else READY if READY in words else "loading"


def stop(home: Home) -> bool:
    """Returns once the server and its watcher are gone, with whether they ran. A server has no state to lose."""
    ran, deadline = False, time.monotonic() + 10
    while (words := _holder(home)) is not None:
        if time.monotonic() > deadline:
            raise TeatroError(f"The local model did not end. See what holds {_lock_path(home)}, and kill it.")
        if words:
            ran = True
            signal_group(int(words[0]), signal.SIGKILL)
        time.sleep(0.005)
    return ran


def _lock_path(home: Home) -> str:
    return home.file("run", "local.lock")


def _holder(home: Home) -> list[str] | None:
    try:
        with open(_lock_path(home)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return lock.read().split()
    except FileNotFoundError:
        pass
    return None


def _start(home: Home, environment: dict[bytes, bytes]) -> None:
    """Of any number of callers at once, one starts the server."""
    import subprocess

    config = read_local_config(home)
    if missing := next((path for path in (config.file, config.program) if path and not os.path.isfile(path)), None):
        raise UsageError(f"{missing} is gone. {SET_UP_AGAIN}")
    with open(os.open(_lock_path(home), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if _holder(home) is not None:  # else the lock was only being looked at
                return
        lock.truncate(0)
        # No module path of a project may reach outside the sandbox, nor a flag meant for another server.
        own = {name: value for name, value in environment.items() if not name.startswith((b"PYTHON", b"LLAMA_"))}
        with open(os.open(log_path(home), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as log:
            command = [sys.executable, "-P", "-m", "teatro.services.local_model.server_process", home.path]
            subprocess.Popen(command, stdin=lock, stdout=log, stderr=log, cwd="/", env=own, start_new_session=True)


def _last_log_line(home: Home) -> str:
    with open(log_path(home), "rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - 2000))
        lines = log.read().decode(errors="replace").strip().splitlines()
    return (lines[-1].rstrip(".") if lines else "it was killed") + "."
