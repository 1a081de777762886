import pytest


@pytest.fixture
def copies_stores():
    """Making, upgrading and restoring a store is the subject here, so each is made by its migrations."""
    return False
