import pytest

from tests.actors.executor.files.file_tools import FileTools


@pytest.fixture
def tools(tmp_path):
    return FileTools(tmp_path)


@pytest.fixture(scope="module")
def shared_tools(tmp_path_factory):
    """For property tests, whose examples all run within one test."""
    return FileTools(tmp_path_factory.mktemp("files"), memory=True)
