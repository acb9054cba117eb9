"""Sending `enable`, `stop`, `halt` or `reset` to the guard.

Importing Typer or rclpy takes longer than a stop may. `stop` and `halt` therefore need neither,
as long as their options are valid and the guard is on this machine.
"""

import argparse
import os
import sys
from typing import NoReturn

from sim2real_ros.cli.answers import exit_with_answer, no_answer
from sim2real_ros.ros.local_stop import STOP_VERBS, request_stop
from sim2real_ros.ros.names import NAMESPACE, absolute_namespace

TIMEOUT_SECONDS = 10


def run_if_stop(words: list[str]) -> None:
    """Run a `stop` or `halt` command line, and exit. Return if it is any other, or is not valid."""
    if not words or words[0] not in STOP_VERBS:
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
        answer = _stop_local_guard(verb, namespace, timeout) or _call(verb, namespace, timeout)
    except TimeoutError:
        answer = None
    exit_with_answer(*(answer or silence), as_json)


def _stop_local_guard(verb: str, namespace: str, timeout: int) -> tuple[bool, str] | None:
    answer = request_stop(verb, namespace, timeout) if verb in STOP_VERBS else None
    if answer is None:
        return None
    if answer.simulated and os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST":
        note = "This is the simulated robot on this machine. No robot on another was asked."
        print(note, file=sys.stderr)
    return answer.success, answer.message


def _call(verb: str, namespace: str, timeout: int) -> tuple[bool, str] | None:
    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        return client.call_guard(verb, timeout)
