import os

import pytest

from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import stop_all
from tests.support.fuzzing import pytest_pyfunc_call  # noqa: F401
from tests.support.model import ModelServer
from tests.support.stage import Stage


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    # A test that runs a tool in its own process may come first, and would make these with the default mode.
    (folder / ".teatro").mkdir(0o700)
    (folder / ".teatro" / "run").mkdir(0o700)
    yield folder
    stop_all(Home(str(folder / ".teatro")))


@pytest.fixture
def stage(shared_home, tmp_path, model):
    """A new project on a broker that many tests share. For tests that leave the home and the processes alone."""
    stage = Stage(shared_home, tmp_path.resolve() / "project", model)
    yield stage
    stage.end_commands()


@pytest.fixture
def own_stage(tmp_path, model):
    """A new project with a home and a broker of its own."""
    stage = Stage(tmp_path.resolve() / "user", tmp_path.resolve() / "project", model)
    yield stage
    stage.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs every outside program, so there a skip is a fault."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("TEATRO_TESTS_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, which is not allowed here: {report.longrepr}"
    return report
