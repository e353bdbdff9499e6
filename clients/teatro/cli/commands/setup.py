"""`teatro setup`."""

import os
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import FolderOption, working_folder
from teatro.cli.settings_common import caller_in
from teatro.config.report import overview
from teatro_core.runtime.errors import UsageError

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro setup --no-chat")
def setup(
    no_chat: Annotated[bool, typer.Option("--no-chat", help="Ask for a provider, a key and a model.")] = False,
    folder: FolderOption = None,
) -> int:
    """Choose a model; once there is one, change settings by conversation."""
    require_own_process()
    if not no_chat and overview(caller_in(folder).chooser()).problem is None:
        from teatro.chat.launch import open_chat
        from teatro.chat.options import ChatOptions

        return open_chat(ChatOptions(folder, {"memory": True}, setup=True))
    from teatro.wizard.dialogue import open_dialogue
    from teatro.wizard.model_setup import Wizard

    if (dialogue := open_dialogue()) is None:
        raise UsageError(
            "Set-up asks questions, and there is no terminal. In a script, pipe a key to `teatro login PROVIDER`, "
            "or set TEATRO_BASE_URL, TEATRO_MODEL and TEATRO_API_KEY."
        )
    Wizard(dialogue, working_folder(folder), os.environ).run()
    return 0
