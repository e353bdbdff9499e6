"""`teatro refactor`: changes to code across files."""

import sys
from typing import Annotated

import typer

from teatro import Client, calling_process
from teatro.cli.commands.exec import start
from teatro.cli.common import FolderOption, warn, working_folder
from teatro.cli.flags import TaskFlags, with_task_flags
from teatro.cli.follow import follow
from teatro.cli.output import Output, Style
from teatro.plain_text import printable, wants_colour
from teatro.render.diff import colour_diff
from teatro.sdk.result import EXIT_CODES, Result
from teatro.sdk.signals import cancel_on_signals
from teatro.services import refactor
from teatro_core.messages import events as e

app = typer.Typer(
    add_completion=False,
    help="Rename, move, extract or split code, with a preview and a checkpoint.",
    epilog="Example: teatro refactor rename total grandTotal --dry-run",
)

Yes = Annotated[bool, typer.Option("--yes", help="Apply the change without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the diff, and change nothing.")]
SessionOption = Annotated[str | None, typer.Option("--session", metavar="ID|NAME", help="Record it in this session.")]


@app.command(epilog="Example: teatro refactor rename Cart.total grandTotal")
def rename(
    old: Annotated[str, typer.Argument(help="A name, such as total or Cart.total.")],
    new: str,
    file: Annotated[str, typer.Option("--file", metavar="FILE", help="Where the symbol is, if several match.")] = "",
    line: Annotated[int, typer.Option("--line", min=0, help="Its line in that file.", show_default=False)] = 0,
    yes: Yes = False,
    dry_run: DryRun = False,
    session: SessionOption = None,
    folder: FolderOption = None,
) -> int:
    """Rename a symbol across the project."""
    return _refactor(refactor.rename(old, new, file=file, line=line), yes, dry_run, session, folder)


@app.command(epilog="Example: teatro refactor extract src/cart.ts Cart")
def extract(
    file: str,
    name: Annotated[str, typer.Argument(metavar="CLASS")],
    yes: Yes = False,
    dry_run: DryRun = False,
    session: SessionOption = None,
    folder: FolderOption = None,
) -> int:
    """Write a TypeScript or Python class's public interface to a new file."""
    return _refactor(refactor.extract(file, name), yes, dry_run, session, folder)


@app.command(epilog="Example: teatro refactor move total src/cart.ts src/sums.ts")
def move(
    symbol: str,
    source: Annotated[str, typer.Argument(metavar="FROM")],
    target: Annotated[str, typer.Argument(metavar="TO")],
    yes: Yes = False,
    dry_run: DryRun = False,
    session: SessionOption = None,
    folder: FolderOption = None,
) -> int:
    """Move a TypeScript or Python declaration to another file, and update its imports."""
    return _refactor(refactor.move(symbol, source, target), yes, dry_run, session, folder)


@app.command(epilog="Example: teatro refactor split src/cart.ts")
@with_task_flags
def split(
    file: str,
    yes: Annotated[bool, typer.Option("--yes", help="The same as --approve.")] = False,
    *,
    flags: TaskFlags,
) -> int:
    """Have the model split a large file, and keep what can be imported from it."""
    from msgspec.structs import replace

    goal = refactor.split_goal(file, working_folder(flags.folder))
    return start(goal, replace(flags, yolo=flags.yolo or yes, no_stdin=True), chat=False)


class _Diffs(Output):
    """Prints the diff of a change, unless the user saw it when asked, and its warnings."""

    def __init__(self) -> None:
        super().__init__(Style(quiet=True))
        self._was_asked = False

    def show(self, event: e.Event) -> None:
        self._was_asked |= isinstance(event, e.DecisionRequired)
        if isinstance(event, e.ToolResult) and not self._was_asked:
            _print_diff(event.diff)
        elif isinstance(event, e.SystemNotice):
            warn(event.text)


def _refactor(arguments: dict[str, object], yes: bool, dry_run: bool, session: str | None, folder: str | None) -> int:
    with Client(folder, notify=warn) as client, cancel_on_signals(client.operations):
        terminal = None if yes or dry_run else calling_process.open_terminal()
        if not dry_run and (yes or terminal is not None):
            call = client.start_call("refactor", arguments, not yes, yolo=yes, session=session)
            return _report(follow(call, _Diffs(), terminal, owner=True))
        call = client.start_call("refactor_diff", arguments, interactive=False)
        preview = follow(call, _Diffs(), None, owner=True)
    if preview.exit_code:
        return _report(preview)
    _print_diff(preview.final)
    if not dry_run:
        warn("Nothing was changed, as there is no terminal to ask on. --yes applies this.")
    return 0 if dry_run else EXIT_CODES["blocked"]


def _print_diff(diff: str) -> None:
    print(colour_diff(diff, wants_colour(sys.stdout)), end="")


def _report(result: Result) -> int:
    print(printable(result.final or result.error or "Cancelled.").rstrip(), file=sys.stderr)
    return result.exit_code
