"""Every tool's description, without its code: a module is imported at the first call of one of its tools."""

import importlib
import os
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from teatro_actors.executor import discovery, tools
from teatro_actors.executor.tool import Tool, ToolError
from teatro_core.messages.tools import ToolSpec
from teatro_core.runtime.home import Home
from teatro_lib import packages

FILE_TOOLS = (
    *("read_file", "write_file", "edit_file", "grep", "glob", "apply_patch", "read_multiple_files", "move_file"),
    *("delete_file", "list_directory", "scaffold_file", "edit_notebook"),
)
MODULES = ("bash_tool", *(f"files.{name}" for name in FILE_TOOLS), "recall", "skills")

Entries = list[tuple[str, ToolSpec]]  # each with its module


class Catalogue:
    """`problems` name the tools of installed packages that cannot be used."""

    def __init__(self, home: Home, fingerprint: str) -> None:
        entries = _cached_entries(home.file("run", "tools"), fingerprint)
        self.specs = {spec.definition.name: spec for _, spec in entries}
        self._modules = {spec.definition.name: module for module, spec in entries}
        self._loaded: dict[str, Tool[Any]] = {}
        self._added: dict[str, packages.Entry] = {}
        self._stamp: list[int] | None = None
        self.problems: list[str] = []
        self.refresh()

    def refresh(self) -> bool:
        """Looks for packages' tools if anything was installed or removed. Returns whether the tools have changed."""
        if (stamp := packages.stamp()) == self._stamp:
            return False
        before, self._stamp, self._added, self.problems = self.specs, stamp, {}, []
        self.specs = {name: before[name] for name in self._modules}
        self._loaded = {name: tool for name, tool in self._loaded.items() if name in self._modules}
        if entries := packages.entries("tools"):
            from teatro_lib.package_check import check

            for entry, spec, problem in map(msgspec.structs.astuple, check(entries)):
                if spec is None or entry.name in self.specs:
                    self.problems.append(problem or entry.problem("another tool has that name"))
                else:  # A worker may not have the package.
                    self.specs[entry.name], self._added[entry.name] = replace(spec, traits=("at_home",)), entry
        return self.specs != before

    def tool(self, name: str) -> Tool[Any]:
        if name not in self.specs:
            offered = (name for name, spec in self.specs.items() if not spec.hidden)
            raise ToolError(f"There is no tool {name}. These exist: {', '.join(offered)}.")
        if name not in self._loaded and name in self._added:
            from teatro_actors.executor.package_tools import load

            self._loaded[name] = load(self._added[name], self.specs[name])
        elif name not in self._loaded:
            self._loaded |= {tool.name: tool for tool in _tools_of(self._modules[name])}
        return self._loaded[name]


def all_tools() -> list[tuple[str, Tool[Any]]]:
    """Each tool with its module. This imports them all."""
    modules = [*(f"{__package__}.{name}" for name in MODULES), *discovery.module_names(tools)]
    return [(module, tool) for module in modules for tool in _tools_of(module)]


def _tools_of(name: str) -> tuple[Tool[Any], ...]:
    module = importlib.import_module(name)
    return tuple(module.TOOLS) if hasattr(module, "TOOLS") else (module.TOOL,)


def _cached_entries(path: str, fingerprint: str) -> Entries:
    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        made_by, entries = msgspec.msgpack.decode(file.read(), type=tuple[bytes, Entries])
        if made_by == os.fsencode(fingerprint):
            return list(entries)
    fresh = [(module, tool.spec) for module, tool in all_tools()]
    with suppress(OSError), open(path, "wb") as file:  # a file that is cut short does not decode
        file.write(msgspec.msgpack.encode((os.fsencode(fingerprint), fresh)))
    return fresh
