"""What subcommands share: common flags, and printing."""

from typing import Annotated

import typer

from teatro.render.printing import print_json, print_listing, warn
from teatro.sdk.sync import Session
from teatro_core.util.project import working_folder

__all__ = ["FolderOption", "JsonFlag", "SessionArgument", "print_json", "print_listing", "warn", "working_folder"]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FolderOption = Annotated[
    str | None, typer.Option("-C", "--cwd", "--workspace", metavar="DIR", help="Work in this folder.")
]
SessionArgument = Annotated[
    str, typer.Argument(metavar="[SESSION]", help="A number or a name; by default the active one.", show_default=False)
]


def print_detached(session: Session, form: str) -> None:
    if form == "text":
        print(session.id)
    else:
        print_json({"status": "running", "sessionId": session.id})
