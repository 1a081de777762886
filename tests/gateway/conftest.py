import pytest


@pytest.fixture
def local_site(local_site):
    """The tests here measure a gateway's memory, and a forked process would not show all of it."""
    local_site.forks = False
    return local_site
