"""`teatro chat`."""

from typing import Annotated

import typer

from teatro.cli.commands.exec import WorktreeFlag, start
from teatro.cli.flags import ChatCommand, TaskFlags, with_task_flags
from teatro.cli.suggestions import check_loose_pattern

app = typer.Typer(add_completion=False)


@app.command(cls=ChatCommand, epilog='Example: teatro chat --continue "now add tests"')
@with_task_flags
def chat(
    goal: Annotated[list[str] | None, typer.Argument(help="The first message.", show_default=False)] = None,
    worktree: WorktreeFlag = False,
    *,
    flags: TaskFlags,
) -> int:
    """Chat in the terminal. `teatro` alone does the same."""
    check_loose_pattern(flags, goal or [])
    return start(" ".join(goal or ()), flags, chat=True, worktree=worktree)
