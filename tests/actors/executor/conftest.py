import sys

import pytest

from teatro_lib.sandbox_support import OLDEST_LANDLOCK, available_mechanism, landlock_version
from tests.actors.executor.stand import Stand

MECHANISMS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]


@pytest.fixture(scope="session")
def _executors():
    """One executor process for each mechanism, as in a home that serves many projects."""
    started = {}
    yield started
    for stand in started.values():
        stand.close()


@pytest.fixture
def stand_with(_executors):
    used = []

    def get(mechanism):
        if mechanism == "bubblewrap" and available_mechanism() != mechanism:
            pytest.skip("bubblewrap is missing, or may not create namespaces")
        if mechanism == "landlock" and landlock_version() < OLDEST_LANDLOCK:
            pytest.skip("the kernel has no Landlock")
        if mechanism not in _executors:
            _executors[mechanism] = Stand(mechanism)
        used.append(_executors[mechanism])
        used[-1].new_project()
        return used[-1]

    yield get
    for stand in used:
        stand.leave()


@pytest.fixture
def stand(stand_with):
    return stand_with("")


@pytest.fixture(params=MECHANISMS)
def confined(request, stand_with):
    return stand_with(request.param)


@pytest.fixture(params=[*MECHANISMS, ""], ids=[*MECHANISMS, "unconfined"])
def any_stand(request, stand_with):
    return stand_with(request.param)


@pytest.fixture(params=[MECHANISMS[0], ""], ids=[MECHANISMS[0], "unconfined"])
def own_stand(request):
    """An executor that the test may stop or kill."""
    if request.param and available_mechanism() != request.param:
        pytest.skip("bubblewrap is missing, or may not create namespaces")
    stand = Stand(request.param)
    stand.new_project()
    yield stand
    stand.close()
