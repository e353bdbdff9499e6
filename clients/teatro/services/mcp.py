"""Asks the MCP host about its servers, and signs in to them."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from teatro.config.mcp_servers import prepare_servers, servers_for, with_only
from teatro.sdk.connection import Operation
from teatro.sdk.operations import Operations
from teatro.services.hidden_tools import passing_notices
from teatro_core.messages.base import Record
from teatro_core.messages.tools import Arguments
from teatro_core.runtime.errors import RequestCancelledError, TeatroError, UsageError
from teatro_lib.mcp import control_tools
from teatro_lib.mcp.config import find_server, slug
from teatro_lib.mcp.server import Server
from teatro_lib.mcp.sign_ins import SignInFile
from teatro_lib.settings.layers import Loaded, load_settings


class SignInStatus(Record, frozen=True):
    """`renews` says that there is a refresh token."""

    name: str
    signed_in: bool
    renews: bool = False
    expires_at: float | None = None
    scopes: tuple[str, ...] = ()


class SignedOut(Record, frozen=True):
    """`not_revoked` says why the tokens may still work at the server. It is empty if the server revoked them."""

    name: str
    had_sign_in: bool
    not_revoked: str


class Servers:
    """The servers of one folder. A client's `complete` drives the methods that return an `Operation`."""

    def __init__(self, operations: Operations, trust: bool = False, mcp_config: Any = None) -> None:
        self._operations, self._trust, self._mcp_config = operations, trust, mcp_config

    def load(self) -> Loaded:
        operations = self._operations
        return load_settings(operations.home, operations.folder, operations.environment, trust=self._trust)

    def ask(
        self, request: Arguments, kind: Any, notify: Callable[[str], None] | None = None, only: Server | None = None
    ) -> Operation[Any]:
        """Calls a hidden tool, and returns its answer as `kind`. With `only`, no other server is started."""
        operations, arguments = self._operations, msgspec.to_builtins(request)
        given = {"trust": self._trust, "mcp_config": self._mcp_config}
        resolved = operations.resolve("", given, control_tools.TOOL_NAMES[type(request)])
        if only:
            resolved = with_only(resolved, only)
        goal = msgspec.json.encode(arguments).decode()
        feed, task = yield from operations.start(goal, False, replace(resolved, notices=()))
        result = yield from operations.finish(feed, task, passing_notices(operations, notify) if notify else None)
        if result.status != "done":
            failure = RequestCancelledError if result.status == "cancelled" else TeatroError
            raise failure(result.error or f"The request to the MCP host was {result.status}.")
        return control_tools.unpack(result.final, kind)

    def status(self) -> Operation[list[control_tools.ServerStatus]]:
        """Reports on every configured server, and starts those that may start."""
        loaded = self.load()
        servers, problems = prepare_servers(loaded, mcp_config=self._mcp_config)
        live = (yield from self.ask(control_tools.Status(), list[control_tools.ServerStatus])) if servers else []
        by_name = dict(zip((server.name for server in servers), live, strict=False))
        rows = []
        for name, each in servers_for(loaded, self._mcp_config).items():
            if not each.trusted:
                row = control_tools.ServerStatus(name, "untrusted", problem="`teatro trust` shows and accepts it.")
            elif name in problems:
                row = control_tools.ServerStatus(name, "invalid", problem=problems[name])
            else:
                row = by_name.get(name) or control_tools.ServerStatus(name, "disabled")
            transport = each.entry.transport if each.entry.command or each.entry.url else ""
            rows.append(replace(row, source=each.source, transport=transport))
        return rows

    def sign_in(self, name: str, show: Callable[[str], None]) -> Operation[None]:
        """`show` gets a line that ends with the address to open."""
        yield from self.ask(control_tools.SignIn(self._remote(name).name), None, show)

    def sign_out(self, name: str) -> Operation[SignedOut]:
        """The tokens are deleted here whatever the server says."""
        server = self._remote(name)
        file = SignInFile(self._operations.home, server.entry.url)
        if file.read() is None:
            return SignedOut(name, had_sign_in=file.remove(), not_revoked="Their file was damaged.")
        try:
            problem = yield from self.ask(control_tools.SignOut(server.name), str, only=server)
        except TeatroError as error:
            problem = str(error)
        finally:
            file.remove()
        return SignedOut(name, had_sign_in=True, not_revoked=problem)

    def sign_ins(self) -> list[SignInStatus]:
        rows = []
        for server in prepare_servers(self.load(), disabled_too=True, mcp_config=self._mcp_config)[0]:
            if saved := server.entry.url and SignInFile(self._operations.home, server.entry.url).read():
                renews, scopes = bool(saved.tokens.get("refresh_token")), saved.tokens.get("scopes") or ()
                expires_at = saved.tokens.get("expires_at")
                lasts = renews or expires_at is None or expires_at > time.time()
                rows.append(SignInStatus(server.name, lasts, renews, expires_at, tuple(scopes)))
            elif server.entry.url:
                rows.append(SignInStatus(server.name, False))
        return rows

    def _remote(self, name: str) -> Server:
        loaded = self.load()
        if not find_server(servers_for(loaded, self._mcp_config), name).trusted:
            raise UsageError(f"{name} belongs to a project that is not trusted. `teatro trust` shows and accepts it.")
        servers, problems = prepare_servers(loaded, disabled_too=True, mcp_config=self._mcp_config)
        if slug(name) in problems:
            raise UsageError(problems[slug(name)])
        server = next(server for server in servers if server.name == slug(name))
        if not server.entry.url:
            raise UsageError(f"{name} is a program on this machine, with no sign-in. Give it its key in `env`.")
        return server


def open_last_word(line: str) -> None:
    """Opens in the browser the address with which a sign-in's line ends."""
    import threading
    import webbrowser

    threading.Thread(target=webbrowser.open, args=(line.rpartition(" ")[2],), daemon=True).start()  # some block
