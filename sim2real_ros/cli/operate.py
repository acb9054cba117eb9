"""`sim2real up`, which starts a graph, and the commands that send one request to a running one."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.answers import run_request
from sim2real_ros.cli.options import Json, Namespace, Timeout
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.running_graph import SNAPSHOT_TIMEOUT_SECONDS, TIMEOUT_SECONDS, RunningGraph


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
    run_request(RunningGraph.enable, namespace, timeout, as_json)


def stop(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Stop the robot and hold it; a walker first comes to a stand. This is no emergency stop."""
    run_request(RunningGraph.stop, namespace, timeout, as_json)


def halt(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Stop without waiting for a walker to stand. A biped falls unless it is supported."""
    run_request(RunningGraph.halt, namespace, timeout, as_json)


def reset(
    namespace: Namespace = NAMESPACE, timeout: Timeout = TIMEOUT_SECONDS, as_json: Json = False
) -> None:
    """Clear a fault whose cause is gone. The robot stays stopped until 'enable'."""
    run_request(RunningGraph.reset, namespace, timeout, as_json)


def snapshot(
    namespace: Namespace = NAMESPACE,
    timeout: Timeout = SNAPSHOT_TIMEOUT_SECONDS,
    as_json: Json = False,
) -> None:
    """Write an incident of the seconds around now, and print its folder."""
    run_request(lambda graph: graph.snapshot(timeout), namespace, timeout, as_json)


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

    def request(graph: RunningGraph) -> str:
        if rollback:
            return graph.roll_back()
        return graph.swap(bundle, force) if bundle and not shadow else graph.shadow(bundle)

    run_request(request, namespace, timeout, as_json)
