"""Bare `teatro daemon`."""

from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import ApprovalsOption, FolderOption, warn
from teatro.cli.suggestions import check_model
from teatro.config.resolve import TaskMode
from teatro.sdk.operations import TaskArguments
from teatro_core.runtime.errors import UsageError


def daemon(
    context: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID|NAME", help="One session for all conversations.")] = None,
    mode: Annotated[TaskMode | None, typer.Option(help="What the model may do.")] = None,
    model: Annotated[str | None, typer.Option("-m", "--model", metavar="NAME", help="The model.")] = None,
    yolo: Annotated[bool, typer.Option("-a", "--approve", "--yolo", help="Approve what would be relayed.")] = False,
    approvals: ApprovalsOption = None,
    trust: Annotated[bool, typer.Option("--trust", help="Trust the project's settings for this run.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Print each notification, with secrets masked.")] = False,
    folder: FolderOption = None,
) -> None:
    """Keep a project's console and schedules up, or with no verb turn MCP channels' messages into tasks."""
    if verb := context.invoked_subcommand:
        if any(context.params.values()):
            raise UsageError(f"Options before `{verb}` are for the channels alone. See `teatro daemon {verb} --help`.")
        return
    check_model(model)
    require_own_process()
    from teatro.channels.listener import listen

    arguments = TaskArguments(session=session, mode=mode, model=model, yolo=yolo, approvals=approvals, trust=trust)
    listen(folder, arguments, debug, warn)
