import pytest

from tests.lib.skills.folders import Folders


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path.resolve())
