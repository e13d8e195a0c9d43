import pytest

from tests.integration.capture.programs import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
