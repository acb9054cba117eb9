"""The commands that send one request to a running graph, and print its answer."""

from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.options import Json, Namespace, Timeout
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.names import FORCE_PARAMETER, NAMESPACE, POLICY_PARAMETER, SHADOW_PARAMETER

# The policy node has its own time limit on each step of a swap, and always answers.
_SWAP_TIMEOUT_SECONDS = 86400.0
_ROLLBACK_TIMEOUT_SECONDS = 60.0


def enable(namespace: Namespace = NAMESPACE, timeout: Timeout = 10, as_json: Json = False) -> None:
    """Let the robot move, if the guard's self-test passes."""
    _call_guard("enable", namespace, timeout, as_json)


def stop(namespace: Namespace = NAMESPACE, timeout: Timeout = 10, as_json: Json = False) -> None:
    """Stop the robot and hold it; a walker first comes to a stand. This is no emergency stop."""
    _call_guard("stop", namespace, timeout, as_json)


def halt(namespace: Namespace = NAMESPACE, timeout: Timeout = 10, as_json: Json = False) -> None:
    """Stop without waiting for a walker to stand. A biped falls unless it is supported."""
    _call_guard("halt", namespace, timeout, as_json)


def reset(namespace: Namespace = NAMESPACE, timeout: Timeout = 10, as_json: Json = False) -> None:
    """Clear a fault whose cause is gone. The robot stays stopped until 'enable'."""
    _call_guard("reset", namespace, timeout, as_json)


def _call_guard(service: str, namespace: str, timeout: int, as_json: bool) -> None:
    namespace = options.checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        answer = client.call_guard(service, timeout)
    unanswered = terminal.no_answer("guard", namespace, ", so the robot's state is unknown")
    terminal.exit_with_answer(*(answer or (False, unanswered)), as_json)


def snapshot(
    namespace: Namespace = NAMESPACE, timeout: Timeout = 45, as_json: Json = False
) -> None:
    """Write an incident of the seconds around now, and print its folder."""
    namespace = options.checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        answer = client.request_snapshot(timeout)
    unanswered = terminal.no_answer("recorder", namespace)
    terminal.exit_with_answer(*(answer or (False, unanswered)), as_json)


def swap(
    bundle: Annotated[
        str | None,
        typer.Argument(help="Its folder, relative to here if it exists, else to the deployment."),
    ] = None,
    shadow: Annotated[
        bool,
        typer.Option("--shadow", help="Run it without control. With no bundle, end the shadow."),
    ] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the previous policy.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Even if its actions are far from the live policy's.")
    ] = False,
    namespace: Namespace = NAMESPACE,
    timeout: Timeout = 10,
    as_json: Json = False,
) -> None:
    """Change the policy of a running graph. It answers once the swap is made or refused."""
    if rollback and (bundle or shadow or force):
        raise InputError("--rollback goes back to the previous policy. Give it nothing else.")
    if not (bundle or shadow or rollback):
        raise InputError("there is nothing to do. Give a bundle's folder, --shadow or --rollback.")
    if shadow and force:
        raise InputError("--force is for a swap, and a shadow needs none. Leave it out.")
    namespace = options.checked_namespace(namespace)
    name = _bundle_parameter(bundle or "")
    values: dict[str, str | bool] = {POLICY_PARAMETER: name, FORCE_PARAMETER: force}
    if shadow:
        values = {SHADOW_PARAMETER: name}

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        if rollback:
            answer = client.roll_back(timeout, _ROLLBACK_TIMEOUT_SECONDS)
        else:
            answer = client.set_parameters("policy", values, timeout, _SWAP_TIMEOUT_SECONDS)
    advice = ", so see 'sim2real status' for the live policy"
    success, message = answer or (False, terminal.no_answer("policy node", namespace, advice))
    if success and not rollback:
        role = "the shadow" if shadow else "live"
        message = f"{name} is {role}." if name else "There is no shadow now."
    terminal.exit_with_answer(success, message, as_json)


def _bundle_parameter(name: str) -> str:
    """Make a folder that exists here absolute, since the node has another working directory."""
    if not name.isprintable():
        raise InputError(f"{name!r} has characters that no parameter can hold. Rename it.")
    try:
        return str(Path(name).absolute()) if name and Path(name).is_dir() else name
    except OSError:
        return name
