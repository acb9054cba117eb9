"""sim2real enable, stop, halt, reset and snapshot"""

import json
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.nodes.isolation import stated_domain
from sim2real_ros.nodes.names import NAMESPACE, absolute_namespace

Timeout = Annotated[int, typer.Option(min=1, help="Seconds to wait for the answer.")]


def enable(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Timeout = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Let the robot move, if the guard's self-test passes."""
    _ask("enable", namespace, timeout, as_json)


def stop(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Timeout = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Stop the robot and hold it; a walker first comes to a stand. This is no emergency stop."""
    _ask("stop", namespace, timeout, as_json)


def halt(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Timeout = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Stop without waiting for a walker to stand. A biped falls unless it is supported."""
    _ask("halt", namespace, timeout, as_json)


def reset(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Timeout = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Clear a fault whose cause is gone. The robot stays stopped until 'enable'."""
    _ask("reset", namespace, timeout, as_json)


def snapshot(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Timeout = 45,
    as_json: common.JsonOption = False,
) -> None:
    """Write an incident of the seconds around now, and print its folder."""
    _ask("snapshot", namespace, timeout, as_json)


def _ask(verb: str, namespace: str, timeout: int, as_json: bool) -> None:
    namespace, domain = absolute_namespace(namespace), stated_domain() or 0

    from sim2real_ros.nodes.remote import Remote

    with Remote(namespace) as remote:
        recorder = verb == "snapshot"
        answer = remote.ask_recorder(timeout) if recorder else remote.ask_guard(verb, timeout)
    silent = "recorder answered" if recorder else "guard answered"
    unknown = "" if recorder else ", so the robot's state is unknown"
    success, message = answer or (
        False,
        f"No {silent} in {namespace} on ROS_DOMAIN_ID {domain}{unknown}. "
        "Use the command that the graph printed when it started.",
    )
    if as_json:
        print(json.dumps({"success": success, "message": message}))
    elif success:
        print(message)
    else:
        common.messages.print(message)
    raise typer.Exit(0 if success else 1)
