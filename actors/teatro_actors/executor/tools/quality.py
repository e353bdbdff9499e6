"""The project's checks: three tools for the model, and two hidden ones for the kernel and the clients."""

import asyncio
import os

import msgspec

from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.quality import packages
from teatro_actors.executor.tool import Preview, Tool, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Output
from teatro_lib.checks import BASELINE_TOOL, FIND_TOOL, Check, Found, Kind
from teatro_lib.toolkit.spec import PathArgument


class Scope(Arguments, frozen=True):
    path: PathArgument | None = None


class RunTests(Scope, frozen=True):
    """Run the project's tests. path is a test file or folder, or a package; name keeps the tests that match it.
    Failures come first, each marked as new or as already failing."""

    name: str = ""


class RunLint(Scope, frozen=True):
    """Run the project's linter, or that of the package that holds path."""


class RunTypecheck(Scope, frozen=True):
    """Run the project's type checker, or that of the package that holds path."""


class FindChecks(Arguments, frozen=True):
    """List, as JSON, the checks of the packages that this task changed, and with everything all the others too."""

    everything: bool = False


class CheckBaseline(Arguments, frozen=True):
    """Succeed if a check that has just failed did so in the same way before this task."""

    check: Check


async def find_checks(arguments: FindChecks, workspace: Workspace) -> Output:
    if not arguments.everything and not _may_have_checks(workspace):
        return Output(text=text("{}"))
    from teatro_actors.executor.quality.choice import Chooser

    chooser, changed = Chooser(workspace), await activity.changed_paths(workspace)
    checks = await asyncio.to_thread(chooser.everything) if arguments.everything or not changed.complete else []
    checks += await asyncio.to_thread(chooser.for_changes, changed.paths)
    found = Found(tuple(dict.fromkeys(checks)), workspace.folder, workspace.options.project)
    return Output(text=text(msgspec.json.encode(found).decode()))


def _may_have_checks(workspace: Workspace) -> bool:
    """Much cheaper than finding out what a command changed."""
    if not activity.may_have_changed(workspace.task):
        return False
    options, done = workspace.options, activity.active.get(workspace.task)
    folders = {options.folder, workspace.folder, *map(os.path.dirname, done.written if done else ())}
    is_in_package = any(any(packages.above(folder, options.project)) for folder in folders)
    return bool(options.features.checks) or is_in_package or any(packages.below(options.project))


async def check_baseline(arguments: CheckBaseline, workspace: Workspace) -> Output:
    from teatro_actors.executor.quality import baseline

    return await baseline.date(arguments.check, workspace)


def _name_in(scope: Scope) -> str:
    return scope.name if isinstance(scope, RunTests) else ""


def _runner(name: str, arguments: type[Scope], kind: Kind) -> Tool[Scope]:
    async def preview(scope: Scope, workspace: Workspace) -> Preview:
        from teatro_actors.executor.quality import on_request

        return on_request.preview(kind, scope.path, _name_in(scope), workspace)

    async def run(scope: Scope, workspace: Workspace) -> Output:
        from teatro_actors.executor.quality import on_request

        return await on_request.run(kind, scope.path, _name_in(scope), workspace)

    return Tool(name, arguments, "execute", run, preview, traits=("runs_project",))


TOOLS = (
    _runner("run_tests", RunTests, "test"),
    _runner("run_lint", RunLint, "lint"),
    _runner("run_typecheck", RunTypecheck, "typecheck"),
    Tool(FIND_TOOL, FindChecks, "read", find_checks, hidden=True, traits=("unaudited",)),
    Tool(BASELINE_TOOL, CheckBaseline, "execute", check_baseline, hidden=True, traits=("no_checkpoint",)),
)
