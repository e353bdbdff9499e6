import sys

import pytest

from teatro_lib.sandbox_support import OLDEST_LANDLOCK, available_mechanism, landlock_version
from tests.actors.executor.driver import ExecutorProcess

MECHANISMS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]


@pytest.fixture(scope="session")
def _executors():
    """One executor process for each mechanism, as in a home that serves many projects."""
    started = {}
    yield started
    for executor in started.values():
        executor.close()


@pytest.fixture
def executor_with(_executors):
    used = []

    def get(mechanism):
        if mechanism == "bubblewrap" and available_mechanism() != mechanism:
            pytest.skip("bubblewrap is missing, or may not create namespaces")
        if mechanism == "landlock" and landlock_version() < OLDEST_LANDLOCK:
            pytest.skip("the kernel has no Landlock")
        if mechanism not in _executors:
            _executors[mechanism] = ExecutorProcess(mechanism)
        used.append(_executors[mechanism])
        used[-1].new_project()
        return used[-1]

    yield get
    for executor in used:
        executor.leave()


@pytest.fixture
def executor(executor_with):
    return executor_with("")


@pytest.fixture(params=MECHANISMS)
def confined(request, executor_with):
    return executor_with(request.param)


@pytest.fixture(params=[*MECHANISMS, ""], ids=[*MECHANISMS, "unconfined"])
def any_executor(request, executor_with):
    return executor_with(request.param)


@pytest.fixture(params=[MECHANISMS[0], ""], ids=[MECHANISMS[0], "unconfined"])
def own_executor(request):
    """An executor that the test may stop or kill."""
    if request.param and available_mechanism() != request.param:
        pytest.skip("bubblewrap is missing, or may not create namespaces")
    executor = ExecutorProcess(request.param)
    executor.new_project()
    yield executor
    executor.close()
