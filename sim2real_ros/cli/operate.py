"""sim2real enable, stop, halt, reset and snapshot"""

import json
from typing import Annotated, NoReturn

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import printable
from sim2real_ros.ros.isolation import configured_domain
from sim2real_ros.ros.names import NAMESPACE, absolute_namespace

TimeoutOption = Annotated[int, typer.Option(min=1, help="Seconds to wait for the answer.")]


def enable(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: TimeoutOption = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Let the robot move, if the guard's self-test passes."""
    _ask("enable", namespace, timeout, as_json)


def stop(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: TimeoutOption = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Stop the robot and hold it; a walker first comes to a stand. This is no emergency stop."""
    _ask("stop", namespace, timeout, as_json)


def halt(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: TimeoutOption = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Stop without waiting for a walker to stand. A biped falls unless it is supported."""
    _ask("halt", namespace, timeout, as_json)


def reset(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: TimeoutOption = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Clear a fault whose cause is gone. The robot stays stopped until 'enable'."""
    _ask("reset", namespace, timeout, as_json)


def snapshot(
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: TimeoutOption = 45,
    as_json: common.JsonOption = False,
) -> None:
    """Write an incident of the seconds around now, and print its folder."""
    _ask("snapshot", namespace, timeout, as_json)


def _ask(verb: str, namespace: str, timeout: int, as_json: bool) -> None:
    namespace = checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as remote:
        recorder = verb == "snapshot"
        answer = remote.request_snapshot(timeout) if recorder else remote.call_guard(verb, timeout)
    unknown = "" if recorder else ", so the robot's state is unknown"
    exit_with_answer(
        answer or no_answer("recorder" if recorder else "guard", namespace, unknown), as_json
    )


def no_answer(node: str, namespace: str, consequence: str = "") -> tuple[bool, str]:
    return False, (
        f"No {node} answered in {namespace} on ROS_DOMAIN_ID {configured_domain() or 0}{consequence}. "
        "Use the command that the graph printed when it started."
    )


def exit_with_answer(answer: tuple[bool, str], as_json: bool) -> NoReturn:
    success, message = answer
    if as_json:
        print(json.dumps({"success": success, "message": message}))
    elif success:
        print(printable(message))
    else:
        common.print_message(message)
    raise typer.Exit(0 if success else 1)


def checked_namespace(namespace: str) -> str:
    """A bad domain is refused here too, before ROS meets it."""
    configured_domain()
    return absolute_namespace(namespace)
