"""Turns the registry's endpoints and the console's files into an ASGI application."""

import asyncio
import contextlib
import functools
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from teatro.services.daemons.access import ForbiddenError, RefusedError
from teatro.services.http_auth import problem, token_of
from teatro.web import registry
from teatro.web.daemon import Daemon
from teatro.web.files import console_files
from teatro.web.guard import Guard
from teatro.web.registry import Endpoint
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.runtime.log import log_failure

MAX_BODY_SIZE = 32 * 2**20
MAX_PUBLIC_BODY_SIZE = 4096
PROTOCOL = "teatro"
STOPPING = "The daemon stopped during this request, which may have taken effect. Check that before you repeat it."
RECHECK_SECONDS = 0.25  # how long an open socket outlives its token
CLOSING_CODES = 4000  # a socket closes with this plus the HTTP status of its error


class TooLargeError(UsageError):
    """A body is past the limit."""


_STATUSES = (
    (RefusedError, 401),
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (TooLargeError, 413),
    (UsageError, 400),
    (TeatroError, 503),
)


def build(daemon: Daemon) -> ASGIApp:
    endpoints, files = registry.load()[0], console_files()
    routes: list[BaseRoute] = [Route(path, functools.partial(_send_file, *file)) for path, file in files.items()]
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in endpoints:
        if endpoint.method == "WEBSOCKET":
            routes.append(WebSocketRoute(endpoint.path, functools.partial(_serve_socket, daemon, endpoint)))
        else:
            by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    routes += (Route(path, functools.partial(_serve, daemon, by), methods=list(by)) for path, by in by_path.items())
    public = {(each.method, each.path) for each in endpoints if each.public}
    public |= {(method, path) for path in files for method in ("GET", "HEAD")}  # type: ignore[misc]
    router = Router(routes, redirect_slashes=False, default=_no_route)
    return Guard(router, daemon, lambda method, path: (method, path) in public)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    await problem(404, "There is no such route. /v1/openapi.json lists them.")(scope, receive, send)


async def _send_file(path: str, media_type: str, _: Request) -> Response:
    """The files are small, so a thread for each would cost more than reading it here."""
    with open(path, "rb") as file:
        return Response(file.read(), media_type=media_type)


async def _serve(daemon: Daemon, by_method: dict[str, Endpoint], request: Request) -> Response:
    endpoint, is_stopping = by_method["GET" if request.method == "HEAD" else request.method], daemon.stopping.is_set
    try:
        daemon = daemon if endpoint.public else _admit(daemon, endpoint, request)
        arguments = _arguments(endpoint, request)
        if body := endpoint.signature.parameters.get("body"):
            data = await _read(request, MAX_PUBLIC_BODY_SIZE if endpoint.public else MAX_BODY_SIZE)
            arguments["body"] = registry.decode(data, body.annotation)
        result = await endpoint.handler(daemon, **arguments)
    except ClientDisconnect:
        return problem(400, "The request was cut short.")
    except asyncio.CancelledError:
        if not is_stopping():
            raise
        return problem(503, STOPPING)
    except Exception as error:
        return problem(*_explain(error))
    return Response(msgspec.json.encode(result), media_type="application/json")


async def _serve_socket(daemon: Daemon, endpoint: Endpoint, socket: WebSocket) -> None:
    await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    code, reason = 1000, ""
    try:
        daemon = _admit(daemon, endpoint, socket)
        serving = asyncio.create_task(endpoint.handler(daemon, socket=socket, **_arguments(endpoint, socket)))
        try:
            while not (await asyncio.wait([serving], timeout=RECHECK_SECONDS))[0]:
                if daemon.access.identify(token_of(socket)) is None:
                    raise RefusedError("The token was revoked.")
            serving.result()
        finally:
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)
    except WebSocketDisconnect:
        return
    except Exception as error:
        status, reason = _explain(error)
        code = CLOSING_CODES + status
    if socket.client_state == socket.application_state == WebSocketState.CONNECTED:
        with contextlib.suppress(WebSocketDisconnect):
            await socket.close(code, reason.encode()[:120].decode(errors="ignore"))  # a closing frame holds no more


def _admit(daemon: Daemon, endpoint: Endpoint, request: HTTPConnection) -> Daemon:
    """Returns what serves the project that is asked for, if that and the route are within the caller's reach."""
    serving = daemon.for_project(request.query_params.get("project"), request.scope["caller"])
    daemon.access.require(request.scope["caller"], endpoint.reach)
    return serving


def _arguments(endpoint: Endpoint, request: HTTPConnection) -> dict[str, Any]:
    arguments = endpoint.read_parameters({**request.query_params, **request.path_params})
    return arguments | ({"caller": request.scope["caller"]} if "caller" in endpoint.signature.parameters else {})


async def _read(request: Request, largest: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > largest:
            raise TooLargeError(f"The body is past this route's limit of {largest:,} bytes.")
    return bytes(body)


def _explain(error: Exception) -> tuple[int, str]:
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return status, str(error)
    log_failure("daemon", error)
    return 500, f"A fault in Teatro itself: {type(error).__name__}. `teatro logs` shows where."
