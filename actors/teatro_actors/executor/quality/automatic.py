"""Runs a check that Teatro started by itself, so that the user's files are as they were afterwards.

Linters often fix what they find, so they run on a copy. Tests and builds need their real place and their caches, so
they run in the project. A file that changes meanwhile may be the user's edit: it is put back only if the check makes
the same change on a copy.
"""

import asyncio
import os

from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.quality import packages
from teatro_actors.executor.quality.attempt import Attempt, attempts_of, run_in
from teatro_actors.executor.quality.project_copy import copy_of, variables_for
from teatro_actors.executor.quality.snapshot import OriginalChangedError, Rewrite, Scan, Snapshot, put_back
from teatro_actors.executor.shell.bash import with_notes
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_core.util.wording import first_few
from teatro_lib.checks import MAX_SECONDS, Check

MAX_NAMES = 10


async def run(check: Check, workspace: Workspace) -> Output:
    """A check that had to rewrite a file has not passed, whatever its exit code."""
    known = attempts_of(workspace)
    known.failed.pop(check, None)
    project = workspace.options.project
    first = await _scan(project, workspace)
    if not _starts_on_copy(check, workspace):
        attempt, changed = await _run_in_project(check, first, first, workspace)
    elif tried := await _try_on_copy(check, first, workspace):
        attempt, changed = tried, set() if activity.is_untouched(workspace) else await _changed_since(first, workspace)
    else:  # The user may have saved a file meanwhile.
        attempt, changed = await _run_in_project(check, first, await _scan(project, workspace), workspace)
    activity.disown(workspace, [f"{project}/{name}" for name in changed - known.outputs])
    status = attempt.ran.status
    notes = [f"Killed after {MAX_SECONDS} s" if status is None else f"Exit code {status}"]
    if fixed := sorted({fix.lines[0] for fix in await asyncio.to_thread(attempt.fixes)}):
        known.fixers.add(check)
        notes.append(
            f"It rewrites {_listed(fixed)}, so it does not pass on the files as they are. Teatro does not keep such "
            "changes: make those that your work calls for yourself"
        )
        workspace.warn(f"{check.label(project)} would rewrite {_listed(fixed)}.")
    has_failed = status != 0 or bool(fixed)
    if has_failed:
        known.failed[check] = attempt
    return Output(text=with_notes(attempt.ran.text, notes), error=has_failed, exit_code=status)


async def _scan(root: str, workspace: Workspace) -> Scan:
    return await asyncio.to_thread(Scan, root, workspace)


async def _changed_since(earlier: Scan, workspace: Workspace) -> set[str]:
    return await asyncio.to_thread(lambda: Scan(earlier.root, workspace).changed_names(earlier))


def _starts_on_copy(check: Check, workspace: Workspace) -> bool:
    lineage = packages.upwards(check.folder, workspace.options.project)
    builds_from_scratch = any(os.path.exists(f"{folder}/Cargo.toml") for folder in lineage)
    return check in attempts_of(workspace).fixers or (check.kind == "lint" and not builds_from_scratch)


async def _try_on_copy(check: Check, original: Scan | None, workspace: Workspace) -> Attempt | None:
    """Returns None if the check must run in the project: the copy may cause a failure, unless a linter made fixes."""
    try:
        async with copy_of(workspace, items=original.items if original else ()) as copy:
            attempt = await run_in(copy, check, workspace, [], original)
    except OriginalChangedError:  # The user saved that file meanwhile. This time its contents are kept first.
        return await _try_on_copy(check, None, workspace)
    except (ToolError, OSError):
        return None
    if attempt.ran.status and not (attempt.rewrites and check.kind == "lint"):
        return None
    shown = with_notes(attempt.ran.text, [f"It ran on a copy of the project, in {copy.root}"])
    return attempt._replace(ran=attempt.ran._replace(text=shown))


async def _run_in_project(check: Check, first: Scan, latest: Scan, workspace: Workspace) -> tuple[Attempt, set[str]]:
    """Also returns the names of the files that differ from the `first` scan in the end."""
    project, known, began = workspace.options.project, attempts_of(workspace), latest.began / 10**9
    snapshot = await asyncio.to_thread(Snapshot, latest, workspace)
    ran = await workspace.run_command(
        check.command, folder=check.folder, timeout=MAX_SECONDS, environment=variables_for(workspace)
    )
    after = await _scan(project, workspace)
    changes = await asyncio.to_thread(lambda: snapshot.rewrites(after.differences(latest) - known.outputs))
    left = await asyncio.to_thread(snapshot.changed_without_copy)
    changed = await asyncio.to_thread(after.changed_names, first)
    created = changed - first.stamps.keys() - known.outputs
    known.outputs.update(left)
    repeated, made = await _repeat(check, changes, created, began, workspace) if changes or created else ({}, created)
    known.outputs |= made if made <= created else created  # the names of its files may differ from run to run
    rewrites = []
    for change in changes:
        again = repeated.get(change.name)
        is_fix = again is not None and change.has_outcome_of(again)  # A report differs from run to run.
        if is_fix:
            rewrites.append(change)
        if not (is_fix and put_back(change, project)):
            left.append(change.name)
    if left:
        workspace.warn(f"Changed while {check.label(project)} ran, by you or by it, and left so: {_listed(left)}.")
    if changes or created:
        changed = await _changed_since(first, workspace)
    return Attempt(project, ran, rewrites), changed


async def _repeat(
    check: Check, changes: list[Rewrite], created: set[str], began: float, workspace: Workspace
) -> tuple[dict[str, Rewrite], set[str]]:
    """Runs the check on a copy of the files as it found them. Returns what it rewrites there, and what it creates."""
    try:
        async with copy_of(workspace, began) as copy:
            for name in created:
                copy.clear(name)
            for change in changes:
                if not copy.is_hidden(f"{workspace.options.project}/{change.name}"):
                    copy.clear(change.name)
                    put_back(change._replace(after=None), copy.root)
            before = await _scan(copy.root, workspace)
            rewrites = (await run_in(copy, check, workspace, [])).rewrites
            made = await _changed_since(before, workspace) - before.stamps.keys()
            return {each.name: each for each in rewrites}, made
    except (ToolError, OSError):
        return {}, created


def _listed(names: list[str]) -> str:
    return first_few(names, MAX_NAMES)
