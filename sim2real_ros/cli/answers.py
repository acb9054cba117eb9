"""Printing a running graph's answer to a request. It imports little, since `stop` waits for it."""

import json
import sys
from collections.abc import Callable
from typing import NoReturn

from sim2real_ros.core.errors import printable
from sim2real_ros.ros.running_graph import GraphError, RunningGraph


def run_request(
    request: Callable[[RunningGraph], object], namespace: str, timeout: int, as_json: bool
) -> NoReturn:
    """Make one request of a running graph, print its answer, and exit. No answer is a failure."""
    try:
        with RunningGraph(namespace, timeout) as graph:
            message = str(request(graph))
    except GraphError as error:
        exit_with_answer(False, str(error), as_json)
    exit_with_answer(True, message, as_json)


def exit_with_answer(success: bool, message: str, as_json: bool) -> NoReturn:
    """Print a node's answer to a request, and exit with 0 on success or else 1."""
    if as_json:
        print(json.dumps({"success": success, "message": message}))
    else:
        print(printable(message), file=sys.stdout if success else sys.stderr)
    sys.exit(0 if success else 1)
