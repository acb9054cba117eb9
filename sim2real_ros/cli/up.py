"""`sim2real up`: start the nodes of a deployment, without `ros2 launch`."""

import sys
from typing import Annotated

import typer

from sim2real_ros.cli import options, terminal
from sim2real_ros.ros.names import NAMESPACE


def up(
    deployment: options.Deployment,
    site: options.Site = None,
    namespace: options.Namespace = NAMESPACE,
    autostart: Annotated[
        bool, typer.Option("--autostart", help="Enable as soon as the self-test passes.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show observations and targets; command nothing.")
    ] = False,
    use_sim_time: Annotated[
        bool, typer.Option("--use-sim-time", help="Follow the /clock of a simulator of your own.")
    ] = False,
) -> None:
    """Start the graph on the robot, or with --site on the simulated one. Ctrl-C stops it."""
    from sim2real_ros.ros.launch.graph import prepare_graph
    from sim2real_ros.ros.launch.supervisor import Supervisor

    graph = prepare_graph(deployment, site, namespace, autostart, dry_run)
    if dry_run:
        terminal.print_message("A dry run; Ctrl-C ends it.")
        terminal.print_warnings(graph.loaded.warnings)
    else:
        terminal.stderr.print(graph.startup_message())
    with Supervisor(graph, sys.stdout if dry_run else sys.stderr, use_sim_time) as supervisor:
        status = supervisor.run(terminal.print_message)
    raise typer.Exit(status)
