import pytest


@pytest.fixture
def workspace(workspace, fast_worker):
    return workspace
