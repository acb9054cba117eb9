"""Sending `enable`, `stop`, `halt` or `reset` to the guard.

Importing Typer or rclpy takes longer than a stop may. `stop` and `halt` therefore need neither,
as long as their options are valid and the guard is on this machine. `enable` is slower, so it
notes the guard's count of stops before those imports, and gives way to any later stop.
"""

import argparse
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from sim2real_ros.cli.answers import exit_with_answer, no_answer
from sim2real_ros.ros.local_stop import STOP_VERBS, request_stop, stop_count
from sim2real_ros.ros.names import NAMESPACE, absolute_namespace

TIMEOUT_SECONDS = 10
_OVERTAKEN = "A stop came after this enable was entered, so the robot is stopped. Enable it again."


def run_if_urgent(words: list[str]) -> None:
    """Run `stop`, `halt` or `enable`, and exit. Return on any other or invalid command line."""
    if not words or words[0] not in (*STOP_VERBS, "enable"):
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--namespace", default=NAMESPACE)
    parser.add_argument("--timeout", type=int, default=TIMEOUT_SECONDS)
    parser.add_argument("--json", action="store_true")
    try:
        options, unknown = parser.parse_known_args(words[1:])
    except argparse.ArgumentError:
        return
    if not unknown and options.timeout >= 1:
        call_guard(words[0], options.namespace, options.timeout, options.json)


def call_guard(verb: str, namespace: str, timeout: int, as_json: bool) -> NoReturn:
    """Send the request, print the guard's answer, and exit. No answer is a failure."""
    namespace = absolute_namespace(namespace)
    silence = False, no_answer("guard", namespace, ", so the robot's state is unknown")
    try:
        if verb == "enable":
            answer = _enable(namespace, timeout)
        else:
            answer = _stop_local_guard(verb, namespace, timeout) or _call(verb, namespace, timeout)
    except TimeoutError:
        answer = None
    exit_with_answer(*(answer or silence), as_json)


def _enable(namespace: str, timeout: int) -> tuple[bool, str] | None:
    count = stop_count(namespace, timeout)

    def overtaken() -> bool:
        return stop_count(namespace, timeout) != count

    answer = _call("enable", namespace, timeout, overtaken)
    if not overtaken():
        return answer
    # DDS may have held the enable back until after that stop.
    return (False, _OVERTAKEN) if request_stop("stop", namespace, timeout) else None


def _stop_local_guard(verb: str, namespace: str, timeout: int) -> tuple[bool, str] | None:
    answer = request_stop(verb, namespace, timeout) if verb in STOP_VERBS else None
    if answer is None:
        return None
    if answer.simulated and os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST":
        print(_stop_other_machines(verb, namespace), file=sys.stderr)
    return answer.success, answer.message


def _stop_other_machines(verb: str, namespace: str) -> str:
    """Pass a stop on to any real guard with a local simulator's namespace. Return a note."""
    note = "This answer is from the simulated robot on this machine."
    try:
        from sim2real_ros.ros.client import GraphClient
    except ImportError:
        return f"{note} No robot on another was asked, since ROS 2 is not sourced."
    with GraphClient(namespace) as client:
        client.stop_every_guard(verb)
    return f"{note} The {verb} also went to any guard that was found on another; check its robot."


def _call(
    verb: str, namespace: str, timeout: int, cancelled: Callable[[], bool] = lambda: False
) -> tuple[bool, str] | None:
    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        return client.call_guard(verb, timeout, cancelled)
