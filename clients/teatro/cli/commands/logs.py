"""`teatro logs`."""

import os
import time
from typing import Annotated

import typer

from teatro.cli.common import JsonFlag, print_json, print_value, warn
from teatro.plain_text import printable
from teatro_core.runtime.home import Home

app = typer.Typer(add_completion=False)
FOLLOW_SECONDS = 0.2


@app.command(epilog="Example: teatro logs -n 20 --follow")
def logs(
    lines: Annotated[int, typer.Option("-n", "--lines", min=1, help="How many of the last lines.")] = 100,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on printing new lines.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the log of the supervisor, the broker and the actors."""
    path = Home().log
    if not os.path.exists(path):
        if as_json:
            print_json([])
        else:
            warn("There is no log yet.")
        return
    with open(path, encoding="utf-8", errors="replace") as log:
        last = [line.rstrip("\n") for line in log.readlines()[-lines:]]
        print_value(last, as_json, "\n".join(last))
        while follow and not as_json:
            time.sleep(FOLLOW_SECONDS)
            if os.path.getsize(path) < log.tell():  # the supervisor has trimmed it
                log.seek(0)
            print(printable(log.read()), end="", flush=True)
