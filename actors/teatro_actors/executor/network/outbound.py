"""Takes one connection of a command to where it was meant to go, once that is approved."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Callable, Mapping, Sequence
from ipaddress import ip_address

from teatro_actors.executor.network import proxies
from teatro_actors.executor.network.approvals import Approvals
from teatro_actors.executor.network.linux import Endpoint, is_loopback
from teatro_actors.executor.network.listeners import Stream, family_of, join, reset
from teatro_actors.executor.network.registries import registries
from teatro_core.runtime.errors import UsageError
from teatro_core.util.addresses import is_public, literal_address, system_resolver

REGISTRIES = "package registries"
SECONDS = 30  # to connect
SECONDS_PER_ADDRESS = 4  # while the host has other addresses to try
LONG_WAIT_SECONDS = 5
_NAME = re.compile(r"[a-z0-9_.-]{1,253}")
_REFUSALS = {
    "declined": "The user declined the connection to {0}. Do not try it another way; ask what they want.",
    "unattended": "The sandbox refused the connection to {0}: it needs the user's approval, and nobody was there to "
    "give it. Say so in your answer.",
}


class RefusedError(Exception):
    """The connection was not approved. Its text is for the model."""


class Outbound:
    """Serves one task's environment. `note` tells the model, and `is_own` knows the session's own servers."""

    def __init__(
        self,
        variables: Mapping[str, str],
        projects: Sequence[str],
        approvals: Approvals,
        is_own: Callable[[Endpoint], bool],
        note: Callable[[str], None],
    ) -> None:
        self._variables, self._approvals, self._is_own, self._note = variables, approvals, is_own, note
        self._registries = set(map(_plain, registries(variables, projects)))
        self._proxies = set(map(_plain, proxies.proxy_endpoints(variables)))

    async def serve(self, command: Stream, host: str, port: int) -> None:
        request = proxies.Request(command)
        # A tool's own settings may name the proxy. Approving that would approve every host, so its part is played here.
        is_for_proxy = _plain((host, port)) in self._proxies
        try:
            if is_for_proxy:
                await request.read_head()
                host, port = request.destination()
            host = _checked(host)
            is_plain_http = not request.is_tunnel if is_for_proxy else port == 80
            proxy = proxies.proxy_to(host, port, is_plain_http, self._variables)
            addresses = await self._approved_addresses(host, port, is_proxied=bool(proxy))
            async with asyncio.timeout(SECONDS):
                server = await self._connect(host, port, addresses, proxy, is_plain_http)
            with contextlib.closing(server[1]):
                if is_plain_http and (proxy or is_for_proxy):
                    if not is_for_proxy:
                        await request.read_head()
                    await request.forward(server, host, port, proxy)
                    return
                if is_for_proxy:
                    request.accept_tunnel(server)
                await join(command, server)
        except RefusedError as refusal:
            self._note(str(refusal))
            reset(command)
        except (OSError, UsageError) as error:
            if not isinstance(error, ConnectionResetError | BrokenPipeError):
                self._note(f"The connection to {proxies.authority(host, port)} failed: {str(error) or 'it timed out'}.")
            reset(command)

    async def _approved_addresses(self, host: str, port: int, is_proxied: bool) -> list[str]:
        """Looks a name up only once it is approved. Connect to these addresses, since a second look-up may differ."""
        is_literal, place = literal_address(host) is not None, proxies.authority(host, port)
        is_registry = _plain((host, port)) in self._registries
        if is_registry:
            await self._require(
                REGISTRIES, place, f"a command connects to {place}, one of this machine's package registries"
            )
        elif is_literal:
            await self._require_address(host, port, "a command connects to")
        else:
            await self._require(f"host {place}", place, f"a command connects to {place}")
        if is_literal:
            return [host]
        if is_registry and is_proxied and port in (80, 443):
            return []
        try:
            found = list(dict.fromkeys(map(_checked, await system_resolver(host))))
        except (OSError, UnicodeError):
            if is_proxied:  # Outside names are often known to the proxy alone.
                return []
            raise OSError("the name was not found") from None
        public = [each for each in found if is_public(ip_address(each)) and not _is_this_machines(each)]
        if is_registry or public == found:  # The user chose the registries, wherever they are.
            return found
        if public and not is_proxied:
            return public
        private = min(set(found) - set(public), key=lambda each: (":" in each, each))
        await self._require_address(private, port, f"{host} leads to")
        return [private]

    async def _require_address(self, address: str, port: int, opening: str) -> None:
        place = proxies.authority(address, port)
        if not is_loopback(address):
            kind = "" if is_public(ip_address(address)) else ", on a private network"
            await self._require(f"host {place}", place, f"{opening} {place}{kind}")
        elif not self._is_own((address, port)):
            place = f"port {port} of this machine"
            await self._require(f"port {port}", place, f"{opening} {place}, which this session did not open")

    async def _require(self, scope: str, place: str, reason: str) -> None:
        before = self._approvals.seconds_asked()
        answer = await self._approvals.decide(scope, place, reason)
        if answer in _REFUSALS:
            raise RefusedError(_REFUSALS[answer].format(place))
        if self._approvals.seconds_asked() - before > LONG_WAIT_SECONDS:
            self._note(f"The user took a while to approve {scope}. If the program gave up meanwhile, run it again.")

    async def _connect(self, host: str, port: int, addresses: list[str], proxy: str | None, is_plain: bool) -> Stream:
        if proxy and is_plain:
            return await proxies.open_proxy(proxy, self._variables)
        if proxy:
            try:
                return await proxies.tunnel(proxy, host, port, self._variables)
            except proxies.ProxyError:
                if port == 443 or not addresses:  # On other ports the program, such as ssh, may never use a proxy.
                    raise
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), SECONDS_PER_ADDRESS)
        return await asyncio.open_connection(addresses[-1], port)


def _checked(host: str) -> str:
    """Returns the one spelling under which a host is approved."""
    address = literal_address(host.partition("%")[0])
    if address is None:
        if not _NAME.fullmatch(host):
            raise RefusedError("The sandbox refused a connection to a malformed host name.")
        return "127.0.0.1" if host == "localhost" else host
    address = getattr(address, "ipv4_mapped", None) or address
    return "127.0.0.1" if address.is_unspecified else str(address)


def _plain(endpoint: Endpoint) -> Endpoint:
    return ("127.0.0.1", endpoint[1]) if endpoint[0] in ("localhost", "::1") else endpoint


def _is_this_machines(address: str) -> bool:
    """A server's own address may be a public one. A packet that is sent there has it as its source too."""
    with contextlib.suppress(OSError), socket.socket(family_of(address), socket.SOCK_DGRAM) as trial:
        trial.connect((address, 9))  # This chooses a route, and sends nothing.
        return bool(trial.getsockname()[0] == address)
    return False
