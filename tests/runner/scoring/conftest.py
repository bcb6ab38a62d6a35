"""Scoring uses no data directory and no actor. These overrides skip their setup for each of about 1,600 cases."""

import pytest


@pytest.fixture(scope="session")
def home():
    pass


@pytest.fixture(scope="session")
def operator_context():
    pass
