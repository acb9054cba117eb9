"""Printing a running graph's answer to a request. It imports little, since `stop` waits for it."""

import json
import sys
from typing import NoReturn

from sim2real_ros.core.errors import printable
from sim2real_ros.ros.isolation import configured_domain


def no_answer(node: str, namespace: str, consequence: str = "") -> str:
    """Return the message for a node of a running graph that did not answer."""
    return (
        f"No {node} answered in {namespace} on ROS_DOMAIN_ID {configured_domain() or 0}"
        f"{consequence}. Use the command that the graph printed when it started. "
        "A graph on another machine needs allow_remote: true in its deployment."
    )


def exit_with_answer(success: bool, message: str, as_json: bool) -> NoReturn:
    """Print a node's answer to a request, and exit with 0 on success or else 1."""
    if as_json:
        print(json.dumps({"success": success, "message": message}))
    else:
        print(printable(message), file=sys.stdout if success else sys.stderr)
    sys.exit(0 if success else 1)
