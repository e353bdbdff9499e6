"""One running language server, and what it has been told of the files."""

import asyncio
import glob
import itertools
import re
from typing import Any

from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.language import search
from teatro_actors.executor.language.catalogue import Language
from teatro_actors.executor.language.process import Process
from teatro_actors.executor.language.protocol import (
    CAPABILITIES,
    Diagnostic,
    Position,
    Range,
    Symbol,
    at,
    path_of,
    shaped,
    uri_of,
)
from teatro_actors.executor.language.rpc import Connection, ServerError
from teatro_actors.executor.language.source import Source, load_all
from teatro_actors.executor.workspace import Workspace

MAX_KEPT_OPEN = 50
PUBLISH_SECONDS = 20
TSSERVER_REQUEST = "typescript.tsserverRequest"
CREATED, CHANGED, DELETED = 1, 2, 3


class Server:
    """Whoever holds `lock` decides which text the server sees, and starts with `catch_up`."""

    def __init__(self, name: str, language: Language, process: Process) -> None:
        self.name, self.language, self.process = name, language, process
        self.lock = asyncio.Lock()
        self.has_tsserver = False
        self._connection = Connection(name, process.output, process.write, self._serve)
        self.request, self.ended = self._connection.request, self._connection.reading
        self._answers_diagnostics = False
        self._versions = itertools.count(1)
        self._open: dict[str, tuple[int, str]] = {}  # the last that was used comes last
        self._stamps: search.Stamps = {}
        self._settings: dict[str, Any] = {}
        self._published: dict[str, Any] = {}
        self._news = asyncio.Event()

    async def initialize(self, workspace: Workspace) -> None:
        self._stamps = await search.stamps(self.language, workspace)
        # The packages of the project's virtual environment are read; its interpreter is never run.
        packages = glob.glob(glob.escape(workspace.options.project) + "/*venv/lib/*/site-packages", include_hidden=True)
        self._settings["python"] = {"analysis": {"extraPaths": packages, "autoSearchPaths": True}}
        self._settings["python.analysis"] = self._settings["python"]["analysis"]
        options, root = self.language.options, uri_of(workspace.options.project)
        if "tsserver" in options and (tsserver := Programs(workspace).find("tsserver")):
            options = options | {"tsserver": options["tsserver"] | {"path": tsserver}}  # rather than the project's
        opening = {
            "processId": None,  # ours means nothing inside a sandbox
            "rootUri": root,
            "workspaceFolders": [{"uri": root, "name": "project"}],
            "capabilities": CAPABILITIES,
            "initializationOptions": options,
        }
        offered = (await self.request("initialize", opening))["capabilities"]
        self._answers_diagnostics |= bool(offered.get("diagnosticProvider"))
        self.has_tsserver = TSSERVER_REQUEST in offered.get("executeCommandProvider", {}).get("commands", ())
        self._connection.notify("initialized", {})

    async def catch_up(self, workspace: Workspace) -> None:
        """Tell the server of whatever changed since its last use, by any hand."""
        old, new = self._stamps, await search.stamps(self.language, workspace)
        events = dict.fromkeys(old.keys() - new.keys(), DELETED)
        events |= {path: CHANGED if path in old else CREATED for path in new if new[path] != old.get(path)}
        # tsserver watches the disk by itself and lags behind it, but an open document counts at once, as does a reload.
        changed = [path for path in events if self.has_tsserver and path.endswith(tuple(self.language.kinds))]
        wanted = list(dict.fromkeys([*self._open, *changed]))[-MAX_KEPT_OPEN:]
        sources = await asyncio.to_thread(load_all, wanted, workspace)
        self._stamps = new
        for path in self._open.keys() - {source.path for source in sources}:
            del self._open[path]
            self._published.pop(path, None)
            self._connection.notify("textDocument/didClose", at(path))
        if events:
            changes = [{"uri": uri_of(path), "type": event} for path, event in events.items()]
            self._connection.notify("workspace/didChangeWatchedFiles", {"changes": changes})
        self.show(*sources)
        if self.has_tsserver and any(event != CHANGED or path not in self._open for path, event in events.items()):
            await self.request("workspace/executeCommand", _for_tsserver("reloadProjects", {}))

    def show(self, *sources: Source) -> None:
        """From now on the server sees this text, whatever is on the disk."""
        for source in sources:
            known = self._open.pop(source.path, None)
            if known and known[1] == source.text:
                self._open[source.path] = known
                continue
            version = next(self._versions)
            self._open[source.path] = version, source.text
            self._published.pop(source.path, None)
            document = {"uri": uri_of(source.path), "version": version}
            # Stray bytes cannot travel in JSON, and TypeScript alone ends a line at the two separators.
            text = re.sub("[\ud800-\udfff\u2028\u2029]", " ", source.text)
            if known:
                change = {"textDocument": document, "contentChanges": [{"text": text}]}
                self._connection.notify("textDocument/didChange", change)
            else:
                kind = self.language.kinds.get("." + source.path.rpartition(".")[2], self.language.name)
                opened = document | {"languageId": kind, "text": text}
                self._connection.notify("textDocument/didOpen", {"textDocument": opened})

    async def symbols(self, source: Source) -> list[Symbol]:
        self.show(source)
        return shaped(await self.request("textDocument/documentSymbol", at(source.path)) or [], list[Symbol])

    async def diagnostics(self, source: Source) -> list[Diagnostic]:
        self.show(source)
        if self.has_tsserver:  # what it publishes comes in parts, with no sign of the last
            found = await self.ask_tsserver("syntacticDiagnosticsSync", {"file": source.path})
            found += await self.ask_tsserver("semanticDiagnosticsSync", {"file": source.path})
            errors = [each for each in found if each["category"] == "error"]
            return [Diagnostic(tsserver_range(each), each["text"], code=each.get("code")) for each in errors]
        try:
            async with asyncio.timeout(PUBLISH_SECONDS):
                while not self._answers_diagnostics and source.path not in self._published:
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            raise ServerError(f"{self.name} reported nothing on the file in {PUBLISH_SECONDS} s.") from None
        if self._answers_diagnostics:
            report = await self.request("textDocument/diagnostic", at(source.path))
            return shaped(report.get("items", []), list[Diagnostic])
        return shaped(self._published[source.path], list[Diagnostic])

    async def ask_tsserver(self, command: str, arguments: dict[str, object]) -> Any:
        answer = await self.request("workspace/executeCommand", _for_tsserver(command, arguments))
        if not answer or "body" not in answer:
            raise ServerError(f"{self.name} gave no result for this file.")
        return answer["body"]

    def _serve(self, method: str, params: Any) -> Any:
        if method == "workspace/configuration":
            return [self._settings.get(item.get("section")) for item in params["items"]]
        if method == "client/registerCapability":
            self._answers_diagnostics |= any(
                each["method"] == "textDocument/diagnostic" for each in params["registrations"]
            )
        elif method == "textDocument/publishDiagnostics":
            path = path_of(params["uri"])
            if path in self._open and params.get("version") in (None, self._open[path][0]):
                self._published[path] = params["diagnostics"]
        self._news.set()
        return None


def _for_tsserver(command: str, arguments: dict[str, object]) -> dict[str, object]:
    return {"command": TSSERVER_REQUEST, "arguments": [command, arguments]}


def tsserver_range(span: dict[str, Any]) -> Range:
    """tsserver counts lines and characters from 1."""
    return Range(*(Position(span[end]["line"] - 1, span[end]["offset"] - 1) for end in ("start", "end")))
