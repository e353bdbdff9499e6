"""Starts servers on demand, shares them among a project's sessions, and ends those that are idle."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.language import process
from teatro_actors.executor.language.catalogue import (
    TSSERVER,
    TYPESCRIPT,
    Language,
    Recipe,
    installed,
    is_confined,
    old_typescript,
    usable,
)
from teatro_actors.executor.language.rpc import ServerError
from teatro_actors.executor.language.server import Server
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace

IDLE_SECONDS = 300.0
MAX_SERVERS = 8


class _Place:
    """Holds a server from its start on. A failed start is remembered too, so that not every edit pays for it."""

    def __init__(self, language: Language, recipe: Recipe, workspace: Workspace) -> None:
        self.users = 0
        self.timer: asyncio.TimerHandle | None = None
        self._process: process.Process | None = None
        self.starting = asyncio.create_task(self._start(language, recipe, workspace))

    @property
    def server(self) -> Server | None:
        outcome = self.starting.result() if self.starting.done() and not self.starting.cancelled() else None
        return outcome if isinstance(outcome, Server) else None

    async def _start(self, language: Language, recipe: Recipe, workspace: Workspace) -> Server | str:
        name = os.path.basename(recipe.command[0])
        try:
            started = self._process = process.Process(recipe.command, workspace)
            server = Server(name, language, started)
            server.ended.add_done_callback(lambda _: started.end())
            await server.initialize(workspace)
        except (ToolError, OSError, LookupError, TypeError) as error:
            if self._process:
                self._process.end()
            said = b"".join(part.data for part in error.text).decode() if isinstance(error, ToolError) else error
            return f"{name} did not start as a language server: {said}"
        return server

    def end(self) -> None:
        self.starting.cancel()
        if self.timer:
            self.timer.cancel()
        if self._process:
            self._process.end()


_places: dict[str, _Place] = {}  # the last that was used comes last


@asynccontextmanager
async def using(language: Language, workspace: Workspace, needs_tsserver: bool = False) -> AsyncIterator[Server]:
    """The project's server for `language`, up to date with the files, and for the caller alone."""
    recipes = usable(language, workspace)
    if not recipes:
        raise ServerError(_why_none(language, workspace))
    failures = []
    for recipe in recipes:
        if needs_tsserver and not recipe.vouched and not recipe.command[0].endswith(TSSERVER):
            continue
        async with _place(language, recipe, workspace) as place:
            server = await asyncio.shield(place.starting)
            if isinstance(server, str):
                failures.append(server)
            elif server.has_tsserver or not needs_tsserver:
                async with server.lock:
                    await server.catch_up(workspace)
                    yield server
                return
    if needs_tsserver:
        failures.append(f"TypeScript 7's server cannot do this. It takes: npm install -g {TSSERVER} typescript@6")
    elif not recipes[0].vouched:
        failures.append(f"To install a server that works: {language.install}")
    raise ServerError("\n".join(failures))


def close() -> None:
    for key in list(_places):
        _end(key)


@asynccontextmanager
async def _place(language: Language, recipe: Recipe, workspace: Workspace) -> AsyncIterator[_Place]:
    options = workspace.options
    # Tasks that may see different files, or that have different interpreters, do not share.
    basis = options.project, language.name, recipe, is_confined(workspace), options.sandbox.hidden
    key = repr((basis, options.policy.hidden, process.environment(workspace)))
    if key in _places and (server := _places[key].server) and server.ended.done():
        _end(key)
    place = _places[key] = _places.pop(key) if key in _places else _Place(language, recipe, workspace)
    place.users += 1
    if place.timer and place.server:
        place.timer.cancel()
        place.timer = None
    for unused in [name for name, other in _places.items() if not other.users][: max(0, len(_places) - MAX_SERVERS)]:
        _end(unused)
    try:
        yield place
    finally:
        place.users -= 1
        if not place.users and not place.timer and _places.get(key) is place:
            place.timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, _end, key)


def _end(key: str) -> None:
    _places.pop(key).end()


def _why_none(language: Language, workspace: Workspace) -> str:
    setting = f"code.servers.{language.name}"
    if language.name in workspace.options.features.language_servers:
        return f"The setting {setting} is empty, or names a program that is not on PATH outside the project."
    if installed(language, workspace):
        return f"A language server can run a project's code, so with no sandbox it starts only if {setting} names it."
    if language is TYPESCRIPT and (tsc := Programs(workspace).find("tsc")) and (version := old_typescript(tsc)):
        return (
            f"tsc is TypeScript {version}, which has no language server of its own. "
            f"Install one that works with it: npm install -g {TSSERVER}"
        )
    return f"No language server for {language.name} is on PATH outside the project. Install one: {language.install}"
