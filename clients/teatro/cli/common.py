"""Declares the flags that many commands take, and prints their results."""

from typing import Annotated

import typer

from teatro.plain_text import printable
from teatro.render.printing import print_json, print_listing, warn
from teatro_core.messages.policy import ApprovalLevel
from teatro_core.util.project import working_folder

__all__ = ["FolderOption", "JsonFlag", "SessionArgument", "print_json", "print_listing", "warn", "working_folder"]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ApprovalsOption = Annotated[ApprovalLevel | None, typer.Option("--approvals", help="What runs unasked.")]
FolderOption = Annotated[
    str | None, typer.Option("-C", "--cwd", "--workspace", metavar="DIR", help="Work in this folder.")
]
SessionArgument = Annotated[
    str, typer.Argument(metavar="[SESSION]", help="A number or a name; by default the active one.", show_default=False)
]


def command_group(purpose: str, example: str) -> typer.Typer:
    """Makes a command that has verbs, and shows its help when it is given none."""
    return typer.Typer(add_completion=False, no_args_is_help=True, help=purpose, epilog=f"Example: {example}")


def say(text: str) -> None:
    print(printable(text), flush=True)


def print_value(value: object, as_json: bool, text: str) -> None:
    """Prints a value as JSON, or else its text."""
    if as_json:
        print_json(value)
    else:
        say(text)


def print_detached(session_id: int | None, form: str) -> None:
    print_value({"status": "running", "sessionId": session_id}, form != "text", str(session_id))
