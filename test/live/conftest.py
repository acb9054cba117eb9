import os

import pytest
from live_graph import LiveGraph

from sim2real_ros.ros import isolation
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.names import NAMESPACE


@pytest.fixture
def remote():
    """A node of the test's own, in a fresh domain that stays on this machine."""
    before = dict(os.environ)
    os.environ.pop("ROS_DOMAIN_ID", None)
    isolation.isolate()
    with GraphClient(NAMESPACE) as node:
        yield node
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def start(remote, tmp_path):
    """Starts `sim2real ARGUMENTS`, and ends it after the test."""
    graphs = []

    def run(*arguments):
        graphs.append(LiveGraph(remote, tmp_path / f"output{len(graphs)}.log", arguments))
        return graphs[-1]

    yield run
    for graph in graphs:
        graph.end()
        print(graph.output)
