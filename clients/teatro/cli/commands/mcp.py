"""`teatro mcp`."""

import time
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import FolderOption, JsonFlag, print_listing, warn
from teatro.cli.mcp_server_command import mcp
from teatro.cli.settings_common import GlobalFlag, ProjectFlag, say, scope_of
from teatro.config.manage_mcp import add_server, remove_server
from teatro.sdk.signals import cancel_on_signals
from teatro.sdk.sync import Client
from teatro.services.mcp import Servers, SignInStatus, open_last_word
from teatro_core.runtime.errors import UsageError
from teatro_lib.mcp.config import Entry, OAuth

app = typer.Typer(add_completion=False, epilog="Examples: teatro mcp --list; teatro mcp status")

Name = Annotated[str, typer.Argument(help="The server's name, with which its tools' names begin.")]
TrustFlag = Annotated[bool, typer.Option("--trust", help="Trust the project's settings for this run.")]


app.callback(invoke_without_command=True)(mcp)


@app.command(
    epilog="Examples: teatro mcp add docs https://example.com/mcp; "
    "teatro mcp add files -- npx -y @modelcontextprotocol/server-filesystem '${workspaceFolder}'"
)
def add(
    name: Name,
    target: Annotated[list[str], typer.Argument(metavar="URL | -- COMMAND [ARGUMENT]...", show_default=False)],
    transport: Annotated[str, typer.Option(metavar="stdio|http|sse", help="By default as the target suggests.")] = "",
    env: Annotated[list[str] | None, typer.Option("-e", "--env", metavar="NAME=VALUE", help="A variable.")] = None,
    header: Annotated[list[str] | None, typer.Option("-H", "--header", metavar="NAME:VALUE", help="A header.")] = None,
    client_id: Annotated[str, typer.Option(metavar="ID", help="An OAuth client that is already registered.")] = "",
    scope: Annotated[list[str] | None, typer.Option("--scope", help="An OAuth scope to ask for.")] = None,
    callback_port: Annotated[int, typer.Option(metavar="PORT", help="Where the browser comes back to.")] = 0,
    sender: Annotated[list[str] | None, typer.Option("--allow-sender", metavar="ID", help="For a channel.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a server of this name.")] = False,
    project: ProjectFlag = False,
    in_home: GlobalFlag = False,
    folder: FolderOption = None,
) -> None:
    """Add a server: an address, or a command after `--`."""
    is_remote = "://" in target[0] or transport.lower() not in ("", "stdio")
    if is_remote and (target[1:] or env):
        raise UsageError("A server at an address takes no arguments and no --env. Use --header.")
    if not is_remote and (header or client_id or scope or callback_port):
        raise UsageError("Headers and OAuth are for a server at an address. Give a program --env.")
    entry = Entry(
        type=transport,
        command="" if is_remote else target[0],
        args=tuple(target[1:]),
        env=_pairs(env, "=", "--env"),
        url=target[0] if is_remote else "",
        headers=_pairs(header, ":", "--header"),
        oauth=OAuth(client_id=client_id, scopes=tuple(scope or ()), callback_port=callback_port),
        allowed_senders=tuple(sender or ()),
    )
    document = add_server(scope_of(folder, project, in_home), name, entry, overwrite=force)
    say(f"Added {name} to {document.path}. `teatro mcp status` tries it.")
    if not (is_remote or project):
        say("It starts outside any project. Write '${workspaceFolder}' where it needs the project's path.")
    if not document.trusted:
        warn("It starts once the project is trusted: run `teatro trust`.")


@app.command(epilog="Example: teatro mcp remove docs")
def remove(name: Name, project: ProjectFlag = False, in_home: GlobalFlag = False, folder: FolderOption = None) -> None:
    """Remove a server."""
    say(f"Removed {name} from {remove_server(scope_of(folder, project, in_home), name).path}.")


@app.command(epilog="Example: teatro mcp status --json")
def status(as_json: JsonFlag = False, trust: TrustFlag = False, folder: FolderOption = None) -> None:
    """Connect to each server, and show its state and what it offers."""
    with Client(folder) as client, cancel_on_signals(client.operations):
        rows = client.complete(Servers(client.operations, trust).status())
    print_listing(
        rows,
        {
            "NAME": lambda row: row.name,
            "STATE": lambda row: row.state + (" (channel)" if row.channel else ""),
            "TRANSPORT": lambda row: row.transport,
            "TOOLS": lambda row: len(row.tools),
            "PROMPTS": lambda row: len(row.prompts),
            "SET IN": lambda row: row.source,
        },
        as_json,
        "No MCP server is set. Add one with `teatro mcp add`.",
    )
    for row in rows:
        if row.problem and not as_json:
            say(f"{row.name}: {row.problem}")


@app.command(epilog="Example: teatro mcp auth docs")
def auth(
    name: Name,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address to open.")] = False,
    trust: TrustFlag = False,
    folder: FolderOption = None,
) -> None:
    """Sign in to a remote server in the browser."""
    if not no_browser:
        require_own_process()

    def show(line: str) -> None:
        warn(line)
        if not no_browser:
            open_last_word(line)

    with Client(folder) as client, cancel_on_signals(client.operations):
        client.complete(Servers(client.operations, trust).sign_in(name, show))
    say(f"Signed in to {name}.")


@app.command(epilog="Example: teatro mcp logout docs")
def logout(name: Name, trust: TrustFlag = False, folder: FolderOption = None) -> None:
    """Delete a server's saved tokens, and revoke them at the server."""
    with Client(folder) as client, cancel_on_signals(client.operations):
        ended = client.complete(Servers(client.operations, trust).sign_out(name))
    if not ended.had_sign_in:
        say(f"There was no sign-in to {name}.")
    elif ended.not_revoked:
        say(f"Signed out of {name}.")
        warn(f"Its tokens are deleted here, but may work until they expire: revoke them there. {ended.not_revoked}")
    else:
        say(f"Signed out of {name}. The server has revoked its tokens.")


@app.command("auth-status", epilog="Example: teatro mcp auth-status --json")
def auth_status(as_json: JsonFlag = False, trust: TrustFlag = False, folder: FolderOption = None) -> None:
    """Show the saved sign-in of each remote server, without contacting it."""
    with Client(folder) as client:
        rows = Servers(client.operations, trust).sign_ins()
    print_listing(
        rows,
        {
            "NAME": lambda row: row.name,
            "SIGNED IN": lambda row: "yes" if row.signed_in else "no",
            "UNTIL": _until,
            "SCOPES": lambda row: " ".join(row.scopes),
        },
        as_json,
        "No remote MCP server is set.",
    )


def _until(row: SignInStatus) -> str:
    if row.renews:
        return "renews itself"
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(row.expires_at)) if row.expires_at else ""


def _pairs(words: list[str] | None, separator: str, flag: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words or ()]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"Write {flag} as NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}
