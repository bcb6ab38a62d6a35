import pytest
from support.helpers import provide_session


@pytest.fixture(autouse=True)
def editor_session(workspace):
    provide_session(workspace)
