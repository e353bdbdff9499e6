import pytest

from teatro_core.messages.tasks import Grant
from teatro_core.runtime.home import Home
from teatro_lib.secrets.engine import RedactionEngine


@pytest.fixture
def secrets_home(tmp_path):
    return Home(str(tmp_path / "home"))


@pytest.fixture
def start(secrets_home):
    """Each call is a new process's view of the same home."""
    keepers = []

    def start(environment=None, keys=(), patterns=(), project="/project", **options):
        keepers.append(RedactionEngine(secrets_home))
        variables = {name.encode(): value.encode() for name, value in (environment or {}).items()}
        return keepers[-1].scope(
            Grant(environment=variables, credentials={}, provider_keys=tuple(keys), redact_patterns=tuple(patterns)),
            project,
            project,
            **options,
        )

    yield start
    for engine in keepers:
        engine.close()


@pytest.fixture
def scope(start):
    return start()
