"""QA runs and their screenshots."""

import base64

from teatro.web.daemon import Daemon
from teatro.web.registry import route
from teatro_core.runtime.errors import NotFoundError
from teatro_lib.browser.findings import QaRun
from teatro_lib.browser.runs import Runs


@route("GET", "/v1/qa")
async def list_qa_runs(daemon: Daemon) -> list[QaRun]:
    """The project's QA runs, the newest first."""
    return _runs(daemon).newest_first()


@route("GET", "/v1/qa/{run}")
async def show_qa_run(daemon: Daemon, run: str) -> QaRun:
    """One QA run, with its findings."""
    return _runs(daemon).get(run)


@route("GET", "/v1/qa/{run}/screenshots/{name}")
async def show_qa_screenshot(daemon: Daemon, run: str, name: str) -> str:
    """A finding's screenshot, as a data URL."""
    runs = _runs(daemon)
    if all(finding.screenshot != name for finding in runs.get(run).findings):
        raise NotFoundError("The run has no such screenshot.")
    with open(runs.file(run, name), "rb") as file:
        return f"data:image/png;base64,{base64.b64encode(file.read()).decode()}"


def _runs(daemon: Daemon) -> Runs:
    return Runs(daemon.client.operations.home, daemon.project)
