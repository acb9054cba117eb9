import pytest
from live_graph import Launcher, private_client


@pytest.fixture
def client(tmp_path):
    """A node for the test, in a fresh DDS domain that stays on this machine."""
    with private_client(tmp_path) as client:
        yield client


@pytest.fixture
def start(client, tmp_path):
    """Starts `sim2real ARGUMENTS`, and ends it after the test."""
    with Launcher(client, tmp_path) as launcher:
        yield launcher
