"""`sim2real up`, which starts a graph, and the commands that send one request to a running one."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from sim2real_ros.cli import answers, options, terminal
from sim2real_ros.cli.guard_requests import TIMEOUT_SECONDS, call_guard
from sim2real_ros.cli.options import Json, Namespace, Timeout
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.names import FORCE_PARAMETER, NAMESPACE, POLICY_PARAMETER, SHADOW_PARAMETER

if TYPE_CHECKING:
    from sim2real_ros.ros.client import Answer, GraphClient

# The policy node has its own time limit on each step of a swap, and always answers.
_SWAP_TIMEOUT_SECONDS = 86400.0
_ROLLBACK_TIMEOUT_SECONDS = 60.0


def up(
    deployment: options.Deployment,
    site: options.Site = None,
    namespace: Namespace = NAMESPACE,
    autostart: Annotated[
        bool, Option("--autostart", help="Enable as soon as the self-test passes.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show observations and targets; command nothing.")
    ] = False,
    use_sim_time: Annotated[
        bool, Option("--use-sim-time", help="Follow the /clock of a simulator of your own.")
    ] = False,
) -> None:
    """Start the graph on the robot, or with --site on the simulated one. Ctrl-C stops it."""
    from sim2real_ros.ros.launch.graph import prepare_graph
    from sim2real_ros.ros.launch.supervisor import Supervisor

    graph = prepare_graph(deployment, site, namespace, autostart, dry_run)
    if dry_run:
        terminal.print_message("A dry run; Ctrl-C ends it.")
        terminal.print_warnings(graph.loaded.warnings)
        terminal.print_message(graph.reach_message())
    else:
        terminal.stderr.print(graph.startup_message())
    with Supervisor(graph, sys.stdout if dry_run else sys.stderr, use_sim_time) as supervisor:
        status = supervisor.run(terminal.print_message)
    raise Exit(status)


def enable(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Let the robot move, if the guard's self-test passes."""
    call_guard("enable", namespace, timeout, as_json)


def stop(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Stop the robot and hold it; a walker first comes to a stand. This is no emergency stop."""
    call_guard("stop", namespace, timeout, as_json)


def halt(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Stop without waiting for a walker to stand. A biped falls unless it is supported."""
    call_guard("halt", namespace, timeout, as_json)


def reset(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Clear a fault whose cause is gone. The robot stays stopped until 'enable'."""
    call_guard("reset", namespace, timeout, as_json)


def snapshot(
    namespace: Namespace = NAMESPACE, timeout: Timeout = 45, as_json: Json = False
) -> None:
    """Write an incident of the seconds around now, and print its folder."""
    answer = _request("recorder", namespace, lambda client: client.request_snapshot(timeout))
    answers.exit_with_answer(*answer, as_json)


def swap(
    bundle: Annotated[
        str | None,
        Argument(help="Its folder, relative to here if it exists, else to the deployment."),
    ] = None,
    shadow: Annotated[
        bool, Option("--shadow", help="Run it without control. With no bundle, end the shadow.")
    ] = False,
    rollback: Annotated[bool, Option("--rollback", help="Go back to the previous policy.")] = False,
    force: Annotated[
        bool, Option("--force", help="Even if its actions are far from the live policy's.")
    ] = False,
    namespace: Namespace = NAMESPACE,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Change the policy of a running graph. It answers once the swap is made or refused."""
    if rollback and (bundle or shadow or force):
        raise InputError("--rollback goes back to the previous policy. Give it nothing else.")
    if not (bundle or shadow or rollback):
        raise InputError("there is nothing to do. Give a bundle's folder, --shadow or --rollback.")
    if shadow and force:
        raise InputError("--force is for a swap, and a shadow needs none. Leave it out.")
    name = _bundle_parameter(bundle or "")

    def send(client: "GraphClient") -> "Answer":
        if rollback:
            return client.roll_back(timeout, _ROLLBACK_TIMEOUT_SECONDS)
        policy_values = {POLICY_PARAMETER: name, FORCE_PARAMETER: force}
        values = {SHADOW_PARAMETER: name} if shadow else policy_values
        return client.set_parameters("policy", values, timeout, _SWAP_TIMEOUT_SECONDS)

    advice = ", so see 'sim2real status' for the live policy"
    success, message = _request("policy node", namespace, send, advice)
    if success and not rollback:
        role = "the shadow" if shadow else "live"
        message = f"{name} is {role}." if name else "There is no shadow now."
    answers.exit_with_answer(success, message, as_json)


def _request(
    node: str, namespace: str, send: "Callable[[GraphClient], Answer]", advice: str = ""
) -> tuple[bool, str]:
    """Connect to the graph and `send` a request. No answer is a failure, with the `advice`."""
    namespace = options.checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client:
        return send(client) or (False, answers.no_answer(node, namespace, advice))


def _bundle_parameter(name: str) -> str:
    """Make a folder that exists here absolute, since the node has another working directory."""
    if not name.isprintable():
        raise InputError(f"{name!r} has characters that no parameter can hold. Rename it.")
    try:
        return str(Path(name).absolute()) if name and Path(name).is_dir() else name
    except OSError:
        return name
