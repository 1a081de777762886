import pytest

from support import TODAY
from sushi_bridge.testing import mock_server


@pytest.fixture(scope="module")
def shared_mock():
    with mock_server(today=TODAY) as running:
        yield running


@pytest.fixture
def mock(shared_mock):
    shared_mock.reset()
    return shared_mock
