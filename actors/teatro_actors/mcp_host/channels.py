"""Keeps channels' events until a daemon has dealt with them, and relays the daemon's questions to their source."""

import asyncio
import os
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import mcp_types as types
import msgspec
from mcp import Method
from pydantic import BaseModel, ConfigDict

from teatro_actors.mcp_host.caller import Caller
from teatro_actors.mcp_host.connection import CHANNEL_NAMESPACES, Connection
from teatro_actors.mcp_host.inbox import Inbox, arrival
from teatro_core.messages.hosts import MaskEvent
from teatro_core.runtime.home import Home
from teatro_lib.mcp import control_tools
from teatro_lib.mcp.config import Entry
from teatro_lib.mcp.server import Server

EVENTS = tuple(f"notifications/{namespace}/channel" for namespace in CHANNEL_NAMESPACES)
RELAY_SECONDS = 120
MAX_AT_ONCE = 20
LABELS = {"allow_once": "Allow once", "allow_always": "Allow for this conversation", "deny": "Deny"}
Connections = Mapping[str, Connection]
_Awaited = tuple[asyncio.Future[dict[str, Any]], Callable[[dict[str, Any]], bool]]


class _Params(BaseModel):
    model_config = ConfigDict(extra="allow")


class Channels:
    def __init__(self, home: Home, send: Callable[[MaskEvent], None]) -> None:
        self._home, self._send = home, send
        self._inboxes: dict[tuple[str, str], Inbox] = {}
        self._replies: dict[tuple[str, str, str, str], _Awaited] = {}
        self._new_events = asyncio.Event()

    def intercept(self, server: Server, notification: types.JSONRPCNotification) -> bool:
        method, params = notification.method, notification.params or {}
        if method in EVENTS:
            if event := self._inbox(server).add(params):
                self._ask_to_mask(server.project, server.name, event)
            self.wake_waiters()
        elif awaited := self._replies.get((server.project, server.name, method, str(params.get("request_id")))):
            reply, counts = awaited
            if not reply.done() and counts(params):
                reply.set_result(params)
        return method.startswith(EVENTS)

    def store(self, masked: MaskEvent) -> None:
        if inbox := self._inboxes.get((masked.project, masked.server)):
            inbox.store(masked.event, masked.params)

    def resend(self) -> None:
        for (project, server), inbox in self._inboxes.items():
            for event in inbox.unstored:
                self._ask_to_mask(project, server, event)

    def _ask_to_mask(self, project: str, server: str, event: str) -> None:
        params = msgspec.json.encode(self._inboxes[project, server].unstored[event]).decode()
        self._send(MaskEvent(project=project, server=server, event=event, params=params))

    def wake_waiters(self) -> None:
        self._new_events.set()
        self._new_events = asyncio.Event()

    async def next_events(
        self, request: control_tools.NextEvents, connections: Connections
    ) -> list[control_tools.ChannelEvent]:
        known = set(request.known)
        while True:
            events = []
            for connection in (each for each in connections.values() if each.namespace):
                fresh = [item for item in self._inbox(connection.server).waiting().items() if item[0] not in known]
                events += [_event(name, params, connection) for name, params in fresh[:MAX_AT_ONCE]]
            if events:
                return events
            await self._new_events.wait()

    def take(self, request: control_tools.TakeEvent, connections: Connections) -> None:
        for connection in connections.values():
            self._inbox(connection.server).remove(request.event)

    async def approval(
        self, request: control_tools.RelayApproval, connections: Connections, caller: Caller
    ) -> control_tools.Decision | None:
        connection = self._source_of(request.event, "permission", connections)
        approvers = _approvers(connection.server.entry) if connection else set()
        if not (connection and approvers):
            return None
        # An approval that outlasts the conversation is only for those whom the user has named for that.
        may_save = request.scopes and connection.server.entry.approvers
        labels = LABELS | ({"allow_project": f"Always allow {', '.join(request.scopes)}"} if may_save else {})
        params = {
            "tool_name": request.tool,
            "description": request.description,
            "input_preview": request.preview or "(no input)",
            "options": [{"id": behaviour, "label": label} for behaviour, label in labels.items()],
        }

        def counts(reply: dict[str, Any]) -> bool:
            return "*" in approvers or _origin(reply, connection).get("user", "") in approvers

        reply = await self._relay("permission", request.event, params, connection, caller, counts)
        if reply.get("behavior") not in list(labels):
            return None
        return control_tools.Decision(reply["behavior"], _origin(reply, connection).get("user", ""))

    async def answer(
        self, request: control_tools.RelayQuestion, connections: Connections, caller: Caller
    ) -> str | None:
        options = {f"answer_{number}": label for number, label in enumerate(request.options)}
        params = {"question": request.question, "options": [{"id": key, "label": options[key]} for key in options]}
        connection = self._source_of(request.event, "ask", connections)
        reply = await self._relay("ask", request.event, params, connection, caller) if connection else {}
        answer = options.get(str(reply.get("option_id")), reply.get("answer"))
        return answer if isinstance(answer, str) and not reply.get("dismissed") else None

    def _source_of(self, event: str, kind: str, connections: Connections) -> Connection | None:
        """Returns the server that sent an event, if it relays this kind of request."""
        for connection in connections.values():
            relays = f"{connection.namespace}/channel/{kind}" in (connection.experimental or {})
            if relays and self._mail(event, connection):
                return connection
        return None

    def _mail(self, event: str, connection: Connection) -> dict[str, Any]:
        return self._inbox(connection.server).waiting().get(event, {})

    async def _relay(
        self,
        kind: str,
        event: str,
        params: dict[str, Any],
        connection: Connection,
        caller: Caller,
        counts: Callable[[dict[str, Any]], bool] = lambda _: True,
    ) -> dict[str, Any]:
        """Asks at an event's source, and waits for a reply that `counts`. It is empty if none comes in time."""
        server, mail = connection.server, self._mail(event, connection)
        request_id = str(uuid.uuid4())
        request = _Params.model_validate(params | {"request_id": request_id, "meta": _origin(mail, connection)})
        reply_method = f"notifications/{connection.namespace}/channel/{kind}"
        key = (server.project, server.name, reply_method, request_id)
        reply: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._replies[key] = reply, counts
        try:
            method = Method(f"{reply_method}_request", _Params)
            await connection.use(caller, lambda client: client.notify(method, request))
            caller.end()
            return await asyncio.wait_for(reply, RELAY_SECONDS)
        except TimeoutError:
            return {}
        finally:
            del self._replies[key]

    def _inbox(self, server: Server) -> Inbox:
        key = (server.project, server.name)
        if key not in self._inboxes:
            self._inboxes[key] = Inbox(os.path.join(self._home.project_store(server.project), "channels", server.name))
        return self._inboxes[key]


def _approvers(entry: Entry) -> set[str]:
    """Returns whose approvals count. The empty id stands for a reply that names nobody.

    With no `approvers`, the listed senders approve. A channel that is open to everyone then takes no approval.
    """
    if entry.approvers:
        return {str(approver).strip() for approver in entry.approvers} - {""}
    senders = {str(sender).strip() for sender in entry.allowed_senders}
    return senders - {"*"} if "*" in senders else senders | {""}


def _origin(params: dict[str, Any], connection: Connection) -> dict[str, str]:
    """Reads an event's source, user, session and thread from the paths that the server declares."""
    origin = {}
    for field in ("source", "user", "session", "thread"):
        declared = (connection.experimental or {}).get(f"{connection.namespace}/{field}")
        path = declared.get("path") if isinstance(declared, dict) else None
        value: Any = params
        for key in (path if isinstance(path, str) else f"meta.{field}").split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str) and value.strip():
            origin[field] = value
    return origin


def _event(name: str, params: dict[str, Any], connection: Connection) -> control_tools.ChannelEvent:
    origin, raw = _origin(params, connection), msgspec.json.encode(params).decode()
    senders = {str(sender).strip() for sender in connection.server.entry.allowed_senders}
    content, attachments = params.get("content"), params.get("attachments")
    parts = [content.strip() if isinstance(content, str) else raw if params else ""]
    if isinstance(content, str) and isinstance(attachments, list) and attachments:
        parts.append(f"Attached files: {', '.join(map(str, attachments))}")
    if isinstance(content, str) and params.get("event"):
        parts.append(f"The event: {msgspec.json.encode(params['event']).decode()}")
    return control_tools.ChannelEvent(
        name,
        connection.server.name,
        origin.get("source", ""),
        origin.get("user", ""),
        origin.get("session", ""),
        origin.get("thread", ""),
        "*" in senders or origin.get("user") in senders,
        "\n\n".join(filter(None, parts)),
        raw,
        arrival(name),
    )
