"""Adds, removes, tries and signs out of MCP servers."""

from collections.abc import Sequence

from teatro.config.manage_mcp import add_server, remove_server
from teatro.services.caller import Caller
from teatro.services.edit import Edit
from teatro.services.mcp import Servers, SignedOut, SignInStatus
from teatro_core.runtime.errors import UsageError
from teatro_lib.mcp.config import Entry, OAuth
from teatro_lib.mcp.control_tools import ServerStatus
from teatro_lib.other_agents.servers import readings


def add(
    caller: Caller,
    name: str,
    target: Sequence[str],
    *,
    transport: str = "",
    env: Sequence[str] = (),
    header: Sequence[str] = (),
    client_id: str = "",
    scope: Sequence[str] = (),
    callback_port: int = 0,
    allow_sender: Sequence[str] = (),
    approver: Sequence[str] = (),
    force: bool = False,
    project: bool = False,
    in_home: bool = False,
) -> Edit:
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
        oauth=OAuth(client_id=client_id, scopes=tuple(scope), callback_port=callback_port),
        allowed_senders=tuple(allow_sender),
        approvers=tuple(approver),
    )
    document = add_server(caller.scope(project, in_home), name, entry, overwrite=force)
    if not document.trusted:
        caller.warn("It starts once the project is trusted: run `teatro trust`.")
    return Edit("server_added" if is_remote or project else "program_added", name, document.path)


def remove(caller: Caller, name: str, *, project: bool = False, in_home: bool = False) -> Edit:
    return Edit("removed", name, remove_server(caller.scope(project, in_home), name).path)


def status(caller: Caller, *, trust: bool = False) -> list[ServerStatus]:
    servers = _servers(caller, trust)
    if any(reading.skipped for reading in readings(servers.load())):
        caller.warn("Some of what other agents' files say of servers is not honoured. `teatro info` says why.")
    with caller:
        return caller.complete(servers.status())


def logout(caller: Caller, name: str, *, trust: bool = False) -> SignedOut:
    with caller:
        ended = caller.complete(_servers(caller, trust).sign_out(name))
    if ended.had_sign_in and (why := ended.not_revoked):
        caller.warn(f"Its tokens are deleted here, but may work until they expire: revoke them there. {why}")
    return ended


def sign_ins(caller: Caller, *, trust: bool = False) -> list[SignInStatus]:
    return _servers(caller, trust).sign_ins()


def _servers(caller: Caller, trust: bool) -> Servers:
    return Servers(caller.operations, trust or caller.trust, caller.arguments.get("mcp_config"))


def _pairs(words: Sequence[str], separator: str, flag: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"Write {flag} as NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}
