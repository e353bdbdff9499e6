"""One run of a check, and what was wrong in it."""

import asyncio
from typing import NamedTuple

from teatro_actors.executor.excerpts import strip_escapes
from teatro_actors.executor.quality import failures
from teatro_actors.executor.quality.failures import Failure
from teatro_actors.executor.quality.project_copy import ProjectCopy
from teatro_actors.executor.quality.snapshot import Rewrite, Scan, Snapshot
from teatro_actors.executor.workspace import Ran, Workspace
from teatro_lib.checks import Check


class Attempt(NamedTuple):
    """`root` is the project or the copy where it ran."""

    root: str
    ran: Ran
    rewrites: list[Rewrite]

    def fixes(self) -> list[Failure]:
        """A file that a check had to rewrite is a failure of that file as it stands."""
        return [
            Failure((rewrite.name, line), f"The check rewrites {rewrite.name}")
            for rewrite in self.rewrites
            for line in rewrite.changed_lines()
        ]

    def failures(self) -> list[Failure]:
        return failures.read(self.output(), self.root) if self.ran.status else []

    def output(self) -> str:
        return strip_escapes(self.ran.data).decode(errors="replace")


class Attempts:
    """Session state. All but `fixers`, the checks that were seen to rewrite files, is about the latest task.

    `outputs` are the files that its checks created, which they may write again.
    """

    def __init__(self) -> None:
        self.task = ""
        self.fixers: set[Check] = set()
        self.outputs: set[str] = set()
        self.failed: dict[Check, Attempt] = {}
        self.earlier: dict[Check, list[Attempt]] = {}
        self.undatable: set[Check] = set()


def attempts_of(workspace: Workspace) -> Attempts:
    known = workspace.state(Attempts)
    if known.task != workspace.task:
        known.task, known.outputs, known.failed, known.earlier = workspace.task, set(), {}, {}
        known.undatable = set()
    return known


async def run_in(
    copy: ProjectCopy, check: Check, workspace: Workspace, import_roots: list[str], original: Scan | None = None
) -> Attempt:
    """`original` is the scan that the copy was made from, if its files are still as they were copied."""
    if original:
        snapshot = await asyncio.to_thread(Snapshot, original, workspace, copy.root)
    else:
        snapshot = await asyncio.to_thread(lambda: Snapshot(Scan(copy.root, workspace), workspace))
    ran = await copy.run(check, import_roots)
    rewrites = await asyncio.to_thread(snapshot.rewrites)
    return Attempt(copy.root, ran, [each for each in rewrites if each.name not in attempts_of(workspace).outputs])
