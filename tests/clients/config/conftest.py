import pytest

from tests.clients.config.place import Place


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)
