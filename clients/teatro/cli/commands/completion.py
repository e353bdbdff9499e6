"""`teatro completion`."""

import os
from typing import Annotated

import typer

from teatro.cli.completion import SCRIPTS, complete
from teatro_core.runtime.errors import UsageError

app = typer.Typer(add_completion=False)


@app.command(epilog='Example, for ~/.bashrc: eval "$(teatro completion bash)"')
def completion(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[bash|zsh|fish]", help="By default, $SHELL.", show_default=False)
    ] = None,
    completing: Annotated[bool, typer.Option("--complete", hidden=True)] = False,
) -> None:
    """Print the script that completes Teatro's commands in a shell."""
    if completing:
        for word in complete(words or ()):
            print(word)
        return
    shell = " ".join(words or ()).lower() or os.path.basename(os.environ.get("SHELL", ""))
    if shell not in SCRIPTS:
        raise UsageError(f"There is no completion for {shell or 'an unknown shell'}. Name one of {', '.join(SCRIPTS)}.")
    print(SCRIPTS[shell], end="")
