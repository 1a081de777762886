import pytest
from library import Library


@pytest.fixture
def library(tmp_path, database_url, provider):
    with Library(tmp_path, provider.url, database_url).running() as running:
        yield running
