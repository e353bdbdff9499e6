"""Loads a package's entry points in a process of their own, since an import can exit, crash or never end."""

import os
import subprocess
import sys
from collections.abc import Iterable

import msgspec

from teatro_core.messages.model import BUILT_IN_PROTOCOLS
from teatro_core.messages.tools import ToolSpec
from teatro_core.runtime.errors import UsageError
from teatro_lib.packages import Entry

MAX_SECONDS = 20
# The executor knows its own tools. These are the kernel's and the other hosts'.
TAKEN_NAMES = ("plan", "message", "enter_plan_mode", "toolbox", "browser")
TAKEN_PREFIXES = ("subagent_", "mcp_", "browser_", "qa_")


class Checked(msgspec.Struct, frozen=True):
    """A tool that can be used has a `spec`. What cannot be used has a `problem`."""

    entry: Entry
    spec: ToolSpec | None = None
    problem: str = ""


def check(entries: Iterable[Entry]) -> list[Checked]:
    by_package: dict[str, list[Entry]] = {}
    for entry in entries:
        by_package.setdefault(entry.package, []).append(entry)
    return [checked for own in by_package.values() for checked in _check_package(own)]


def _check_package(entries: list[Entry]) -> list[Checked]:
    command, request = [sys.executable, "-EPm", __name__], msgspec.json.encode(entries)
    try:
        done = subprocess.run(
            command, input=request, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=MAX_SECONDS, cwd="/"
        )
        return msgspec.json.decode(done.stdout, type=list[Checked])
    except subprocess.TimeoutExpired:
        cause = f"the package did not load in {MAX_SECONDS} seconds"
    except msgspec.DecodeError:
        cause = f"the package ended the process that loaded it, with the code {done.returncode}"
    except OSError as error:
        cause = f"no process could be started to load it: {error.strerror}"
    return [Checked(entry, problem=entry.problem(cause)) for entry in entries]


def _checked(entry: Entry) -> Checked:
    from teatro_lib.toolkit.functions import FunctionTool

    try:
        loaded = entry.load()
        if entry.group == "tools":
            if entry.name in TAKEN_NAMES or entry.name.startswith(TAKEN_PREFIXES):
                raise UsageError("Teatro keeps that name for a tool of its own")
            return Checked(entry, FunctionTool(loaded, entry.name).spec)
        if entry.name in BUILT_IN_PROTOCOLS:
            raise UsageError("a built-in protocol has that name")
        return Checked(entry)
    except BaseException as error:
        cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        return Checked(entry, problem=entry.problem(cause.encode(errors="replace").decode()[:500]))


if __name__ == "__main__":
    with open(os.dup(1), "wb") as report:
        os.dup2(2, 1)  # What a package prints must not get into the report.
        asked = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Entry])
        report.write(msgspec.json.encode(list(map(_checked, asked))))
    os._exit(0)  # A thread that a package has started would hold the process.
