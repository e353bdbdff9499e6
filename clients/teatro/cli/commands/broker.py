"""`teatro broker`."""

import signal
import time
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import JsonFlag, command_group, print_json
from teatro.remote import access
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from teatro_core.transport.keys import metrics_token
from teatro_core.transport.peers import LEASE_SECONDS

app = command_group("Open the broker to invited machines, or close it.", "teatro broker listen tcp://0.0.0.0:7411")


@app.command(epilog="Example: teatro broker listen tcp://0.0.0.0:7411 --metrics 9411")
def listen(
    address: Annotated[str, typer.Argument(metavar="tcp://HOST:PORT", help="Where to listen.", show_default=False)],
    metrics: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics, by default on loopback.")
    ] = None,
    lease: Annotated[
        int, typer.Option(metavar="SECONDS", min=2, max=3600, help="How long a silent peer is kept.")
    ] = LEASE_SECONDS,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Stay, keep the broker up, and stop it on a signal.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Listen on TCP, encrypted and for invited keys only, from now until `teatro broker close`."""
    if foreground:
        require_own_process()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    home = Home()
    _show(access.listen(home, address, metrics, lease), as_json)
    try:
        while foreground:
            time.sleep(1)
            startup.ensure_running(home)
    except KeyboardInterrupt:
        startup.stop_all(home)


@app.command(epilog="Example: teatro broker close")
def close() -> None:
    """Stop listening, and cut every peer off. Their keys stay on the list."""
    access.stop_listening(Home())
    _show(access.Status(False), False)


@app.command(epilog="Example: teatro broker status --json")
def status(as_json: JsonFlag = False) -> None:
    """Say where the broker listens."""
    _show(access.status(Home()), as_json)


@app.command(epilog="Example: teatro broker token > prometheus/teatro.token")
def token() -> None:
    """Print the bearer token that the metrics need."""
    print(metrics_token(Home()))


def _show(found: access.Status, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    state = f"Listening on {found.address}, with {found.connected} connected." if found.listening else "Not listening."
    print(*filter(None, (state, found.metrics and f"Metrics: {found.metrics}", found.problem)), sep="\n", flush=True)
