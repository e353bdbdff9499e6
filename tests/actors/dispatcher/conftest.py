import pytest

from tests.support.fleet import Fleet
from tests.support.model import ModelServer
from tests.support.repository import start_repository
from tests.support.stage import Stage


@pytest.fixture(scope="session")
def standing_fleet(tmp_path_factory):
    """Two workers with the label `pair`, which many tests share."""
    folder, model = tmp_path_factory.mktemp("fleet").resolve(), ModelServer()
    stage = Stage(folder / "user", folder / "project", model)
    fleet = Fleet(stage, folder)
    variables = {"WHOSE": "the worker's", "OPENAI_API_KEY": "-".join(["sk", "of", "the", "worker", "0" * 12])}
    fleet.pair = [fleet.start("--label", "pair", "--capacity", 1, **variables) for _ in range(2)]
    for process in fleet.pair:
        fleet.connected(process)
    yield fleet
    try:
        fleet.dismiss(fleet.processes)
    finally:
        stage.stop()
        model.close()


@pytest.fixture
def fleet(standing_fleet):
    yield standing_fleet
    standing_fleet.dismiss(standing_fleet.processes[2:])
    del standing_fleet.processes[2:]


@pytest.fixture
def stage(fleet, tmp_path, model):
    """A new repository, on the fleet's broker."""
    stage = Stage(fleet.stage.user_home, tmp_path.resolve() / "project", model)
    start_repository(stage, {"a.txt": "one\ntwo\nthree\nfour\nfive\n", "old.txt": "old\n", ".gitignore": "build/\n"})
    yield stage
    stage.end_commands()
