"""`teatro sessions`."""

import contextlib
import os
import sys
from typing import Annotated, Literal

import typer

from teatro import Client
from teatro.cli.common import (
    FolderOption,
    JsonFlag,
    SessionArgument,
    command_group,
    print_json,
    print_listing,
    print_value,
    warn,
)
from teatro.plain_text import local_time, printable
from teatro.render.export import as_markdown
from teatro_core.messages.requests import SessionInfo
from teatro_core.runtime.errors import UsageError

SHOWN_EVENTS = 2_000
NONE_YET = 'No sessions yet. Start one with: teatro "goal"'

app = command_group("List and manage this project's sessions.", "teatro sessions list")
Named = Annotated[str, typer.Argument(metavar="SESSION", help="A session's number or name.")]


def _print(sessions: list[SessionInfo], as_json: bool, empty: str = NONE_YET) -> None:
    print_listing(
        sessions,
        {
            "ID": lambda s: f"{s.id}{'*' if s.active else ''}",
            "NAME": lambda s: s.name or "-",
            "STATUS": lambda s: s.status,
            "UPDATED": lambda s: local_time(s.updated),
            "TITLE": lambda s: s.title,
        },
        as_json,
        empty,
    )


@app.command("list", epilog="Example: teatro sessions list --json")
def list_sessions(
    as_json: JsonFlag = False,
    folder: FolderOption = None,
    search: Annotated[
        str, typer.Option(metavar="WORDS", help="Only those with each word in the name, title, messages or answers.")
    ] = "",
) -> None:
    """List the sessions, the latest first. A star marks the active one."""
    with Client(folder, notify=warn) as client:
        _print(client.sessions(search), as_json, "No session has those words." if search.strip() else NONE_YET)


@app.command(epilog="Example: teatro sessions current")
def current(as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Show the active session, which --continue rejoins."""
    with Client(folder, notify=warn) as client:
        session = client.find()
    if as_json:
        print_json(session)
    else:
        _print([session], as_json)


@app.command(epilog="Example: teatro sessions switch 7")
def switch(session: Named, as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Make a session the active one."""
    with Client(folder, notify=warn) as client:
        info = client.switch(session)
    print_value(info, as_json, f'Session {info.id} is active. Go on with: teatro --continue "goal"')


@app.command(epilog="Example: teatro sessions show 7")
def show(
    session: SessionArgument = "",
    whole: Annotated[bool, typer.Option("--all", help="Of a very long one too, print everything.")] = False,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Print a session's conversation, or the latest tasks of a very long one."""
    with Client(folder, notify=warn) as client:
        stored = client.attach(session, follow=False, latest=0 if whole else SHOWN_EVENTS)
        info, skipped = stored.feed.info, stored.feed.skipped
        if as_json:
            print_json({"session": info, "earlierEvents": skipped, "events": list(stored)})
        else:
            sys.stdout.writelines(map(printable, as_markdown(f"{info.title} ({info.status})", stored, full=False)))
            sys.stdout.flush()
    if skipped:
        warn(f"The first {skipped:,} events are left out. --all prints them too.")


@app.command(epilog="Example: teatro sessions export 7 -o review.md")
def export(
    session: SessionArgument = "",
    output: Annotated[str | None, typer.Option("-o", "--output", metavar="FILE", help="A new file.")] = None,
    form: Annotated[Literal["markdown", "md", "json", "jsonl"], typer.Option("--format")] = "markdown",
    as_json: JsonFlag = False,
    as_jsonl: Annotated[bool, typer.Option("--jsonl", help="One event a line.")] = False,
    folder: FolderOption = None,
) -> None:
    """Write out a whole session, with every tool's output. Secrets stay placeholders."""
    with Client(folder, notify=warn) as client, contextlib.ExitStack() as stack:
        stored = client.attach(session, follow=False)
        try:
            if output:
                stack.enter_context(
                    contextlib.redirect_stdout(stack.enter_context(open(output, "x", encoding="utf-8")))
                )
        except FileExistsError:
            raise UsageError(f"{output} exists. Name a new file.") from None
        if as_jsonl or form == "jsonl":
            for event in stored:
                print_json(event)
        elif as_json or form == "json":
            print_json({"session": stored.feed.info, "events": list(stored)})
        else:
            sys.stdout.writelines(map(printable, as_markdown(stored.feed.info.title, stored, full=True)))


@app.command(epilog="Example: teatro sessions fork 7")
def fork(session: SessionArgument = "", as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Copy a session into a new one, which becomes the active one."""
    with Client(folder, notify=warn) as client:
        info = client.fork(session)
    print_value(info, as_json, f"Session {info.id} is the copy, and is active.")


@app.command(epilog='Example: teatro sessions rename 7 "Login bug"')
def rename(session: Named, title: list[str], as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Give a session a new title."""
    with Client(folder, notify=warn) as client:
        info = client.rename(session, " ".join(title))
    print_value(info, as_json, f"Session {info.id} is now: {info.title}")


@app.command(epilog="Example: teatro sessions move ~/old/path/of/this/project")
def move(
    old_path: Annotated[str, typer.Argument(help="Where the project was.")],
    new_path: Annotated[str | None, typer.Argument(help="Where it is now; by default here.")] = None,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Carry a moved project's sessions, checkpoints and audit trail over to its new path."""
    with Client(new_path or folder, notify=warn) as client:
        _print(client.move(os.path.abspath(old_path)), as_json)


@app.command(epilog="Example: teatro sessions delete 7")
def delete(session: Named, as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Delete a session for good."""
    if not session.strip():
        raise UsageError("Name the session to delete.")
    with Client(folder, notify=warn) as client:
        info = client.delete(session)
    print_value(info, as_json, f"Deleted session {info.id}.")
