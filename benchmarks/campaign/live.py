"""A simulated graph in a private DDS domain, for the live benchmarks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from campaign.robots import write
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import Graph, prepare_graph


@contextmanager
def private_graph(
    folder: Path, deployment: dict[str, Any], site: dict[str, Any]
) -> Iterator[tuple[GraphClient, Graph]]:
    """Write the two files, and yield a client and the graph. The caller starts the nodes."""
    environment = dict(os.environ)
    os.environ.pop("ROS_DOMAIN_ID", None)
    try:
        paths = write(folder / "deployment.yaml", deployment), write(folder / "site.yaml", site)
        graph = prepare_graph(*paths)
        with GraphClient(graph.namespace) as client:
            yield client, graph
    finally:
        os.environ.clear()
        os.environ.update(environment)
