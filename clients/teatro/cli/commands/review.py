"""`teatro review`."""

import os
import stat
from typing import Annotated

import typer
from msgspec.structs import replace

from teatro import Client
from teatro.cli.common import print_json, warn
from teatro.cli.flags import OwnSessionsCommand, TaskFlags, with_task_flags
from teatro.cli.piped import read_piped
from teatro.plain_text import printable
from teatro.render import reports
from teatro.render.events import usage_line
from teatro.sdk.signals import cancel_on_signals
from teatro.services.findings import ReviewReport
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_lib.browser.findings import Severity

app = typer.Typer(add_completion=False)


class ReviewCommand(OwnSessionsCommand):
    refused = (*OwnSessionsCommand.refused, "--mode", "--attach", "--jsonl", "--output-schema")


@app.command(cls=ReviewCommand, epilog="Example: teatro review --base origin/main --fail-on high")
@with_task_flags
def review(
    base: Annotated[
        str | None, typer.Option("--base", metavar="REF", help="Review all since the merge base with REF.")
    ] = None,
    fail_on: Annotated[
        Severity | None, typer.Option("--fail-on", case_sensitive=False, help="Exit 1 on a finding this severe.")
    ] = None,
    security: Annotated[bool, typer.Option("--security", help="Look for security holes alone.")] = False,
    *,
    flags: TaskFlags,
) -> int:
    """Review uncommitted changes, a branch or a piped diff, and change nothing."""
    as_json = flags.chosen_format() == "json"
    try:
        _check(flags)
        with Client(flags.folder, notify=None if flags.quiet else warn) as client:
            piped = None if base is not None or flags.no_stdin else _piped()
            with cancel_on_signals(client.operations):
                report = client.review(base, piped, security, **flags.arguments())
    except TeatroError as error:
        report = ReviewReport(status="failed", error=str(error), exit_code=error.exit_code)
    if fail_on and report.reaches(fail_on):
        report = replace(report, exit_code=report.exit_code or 1)
    if as_json:
        print_json(report)
    elif text := reports.review(report):
        print(printable(text), flush=True)
    if report.error:
        warn(report.error)
    if flags.show_tokens:
        warn(usage_line(report.usage))
    return report.exit_code


def _piped() -> bytes | None:
    """An empty pipe is an empty diff. A terminal or /dev/null is none."""
    try:
        return None if stat.S_ISCHR(os.fstat(0).st_mode) else read_piped()
    except OSError:
        return None


def _check(flags: TaskFlags) -> None:
    unfit = {"--mode": flags.mode not in (None, "review"), **flags.session_flags()}
    unfit |= {"--attach": flags.attach, "--jsonl": flags.chosen_format() == "jsonl"}
    unfit["--output-schema"] = flags.output_schema
    if given := [flag for flag, is_given in unfit.items() if is_given]:
        raise UsageError(f"A review is a read-only task of its own with one report, so it takes no {given[0]}.")
