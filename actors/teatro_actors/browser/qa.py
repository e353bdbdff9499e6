"""The `qa_*` tools. Their text is the model's, so it holds placeholders and no secret."""

from collections.abc import Awaitable, Callable

from msgspec.structs import asdict, replace

from teatro_core.runtime.errors import TeatroError
from teatro_lib.browser import tools
from teatro_lib.browser.findings import Finding
from teatro_lib.browser.report import tally
from teatro_lib.browser.runs import Runs

QaCall = tools.StartRun | tools.RecordFinding | tools.FinalizeReport


async def run(
    arguments: QaCall, runs: Runs, given: str, owner: str, call: str, picture: Callable[[], Awaitable[bytes]]
) -> str:
    """Runs a call. `given` is the run that the client began, if any. State is on disk, so a restart loses nothing."""
    if not (name := given):
        current = next((each for each in runs.newest_first() if each.owner == owner and each.status == "open"), None)
        name = current.id if current else ""
        if isinstance(arguments, tools.StartRun) and not (current and current.objective == arguments.objective):
            if name:
                runs.update(name, lambda run: replace(run, status="incomplete"))
            name = runs.update(runs.new_id(), lambda run: replace(run, objective=arguments.objective, owner=owner)).id
    if not name:
        raise TeatroError("No QA run is open. Call qa_start_run first.")
    if isinstance(arguments, tools.StartRun):
        return f"The run {name} is open."
    if isinstance(arguments, tools.FinalizeReport):
        finished = runs.update(name, lambda run: replace(run, status="finished", summary=arguments.summary))
        return f"{tally(finished)}. The report is {runs.file(name, 'report.html')}"
    return f"Recorded. {tally(runs.add(name, Finding(call, **asdict(arguments)), await picture()))}."
