"""pytest finds this wherever sushi-bridge is installed. It stands apart since `testing` must work without pytest."""

from collections.abc import Iterator

import pytest

from sushi_bridge.testing import RunningMock, mock_server


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sushi_mock(**options): start the sushi_mock fixture as mock_server(**options)")


@pytest.fixture
def sushi_mock(request: pytest.FixtureRequest) -> Iterator[RunningMock]:
    """A SUSHI service and COUNTER API that runs for one test."""
    marker = request.node.get_closest_marker("sushi_mock")
    with mock_server(**marker.kwargs if marker else {}) as running:
        yield running
